# shellcheck shell=bash
# Sources and imports on a mount of remote storage. rclone stands in for one: it serves the directory `store` as it
# would a bucket, with no modes and no appending.

# mount_remote [OPTION...] mounts `store` on `remote`.
mount_remote() {
    mkdir -p store remote
    rclone --config /dev/null --cache-dir "$PWD/rclone" --log-file rclone.log mount "$@" "$PWD/store" "$PWD/remote" &
    REMOTE=$!
    eventually is_mounted remote
}

unmount_remote() {
    fusermount3 -uz remote
    kill "$REMOTE" 2>/dev/null || true
    eventually has_ended "$REMOTE"
}

test_a_file_outlives_a_mount_below() {
    mkdir store
    lines 20000 >store/rows.tsv
    mount_remote
    mount_table --splits 2 --format pig remote/rows.tsv mnt
    unmount_remote
    fails 'Stale file handle|Input/output error' cat mnt/split-00001.pig
    mount_remote
    eventually cat mnt/split-00001.pig
    cat mnt/* | cmp - store/rows.tsv
}

# A view's files have new inode numbers if other views were looked up first.
test_a_new_inode_number_is_no_change() {
    local inode source=below/@splits+1/split-00000.tsv
    mkdir below
    lines 20000 >rows.tsv
    mount_table rows.tsv below
    inode=$(stat -c %i "$source")
    mount_table --splits 2 --format pig "$source" mnt
    cat mnt/split-00000.pig >found
    splitfs unmount below
    splitfs mount rows.tsv below
    ls below/@splits+2 >/dev/null
    holds "$(stat -c %i "$source") != $inode"
    cat found mnt/split-00001.pig | cmp - rows.tsv
    unmount_table
    mount_table --splits 2 --format pig "$source" mnt
    ls -l mnt >/dev/null
    equal "$(counter index_hits)" 2
}

test_a_split_reads_again_once_its_directory_is_back() {
    mkdir parts
    for number in {100..400}; do echo "$number" >"parts/$number"; done
    mount_table --format csv parts mnt
    mv parts away
    fails 'Stale file handle' cat mnt/split-00100.csv
    mv away parts
    eventually cat mnt/split-00100.csv
    equal "$(cat mnt/split-00100.csv)" 200
}

test_only_the_same_view_looks_like_the_same_file() {
    local rows times=()
    printf '%s\n' aaa b c ddd >rows.txt
    splitfs import rows.txt table
    for rows in 0..2 2..4 0..2; do
        mount_table --rows "$rows" table mnt
        times+=("$(stat -c %z mnt/*)")
        unmount_table
    done
    equal "${times[2]}" "${times[0]}"
    [[ ${times[1]} != "${times[0]}" ]] || fail "two views have one change time"
}

test_a_mount_that_admits_only_its_owner_stays_private() {
    needs_root
    mkdir store
    echo secret >store/rows.txt
    mount_remote
    fails 'Permission denied' as_user "$NOBODY" cat remote/rows.txt
    mount_table --allow-other remote/rows.txt mnt
    equal "$(cat mnt/*)" secret
    fails 'Permission denied' as_user "$NOBODY" cat mnt/split-00000.txt
    unmount_table
    splitfs import remote/rows.txt table
    fails 'Permission denied' as_user "$NOBODY" splitfs cat table

    unmount_remote
    mount_remote --allow-other
    mount_table --allow-other remote/rows.txt mnt
    equal "$(as_user "$NOBODY" cat mnt/split-00000.txt)" secret
}

test_an_import_lands_where_files_can_only_be_streamed() {
    lines 400000 >rows.tsv
    mount_remote
    splitfs import --memory 16M --schema n:int,word:string,rest:string --storage '[n]' --sort-by word rows.tsv remote/table
    equal "$(ls -A store)" table
    splitfs cat --format pig store/table | cmp - <(sort --stable -t $'\t' -k 2,2 rows.tsv)
}

test_an_import_that_cannot_land_is_refused_before_it_reads() {
    needs_root
    mount_remote --allow-other
    # The pipe stays open and empty after its first rows, so an import that read on would never end.
    exec 5< <(lines 5000 && exec sleep 600)
    fails 'remote/table: cannot set its permissions' splitfs import --schema a:int,b:string,c:string \
        --storage '[a] secure by perm:700' --input-format tsv - remote/table <&5
    seq -s $'\t' 300 >wide.tsv
    fails 'can append' splitfs import --storage "$(seq -s ';' -f '[c%g]' 0 299)" wide.tsv remote/table
    equal "$(find store)" store
}
