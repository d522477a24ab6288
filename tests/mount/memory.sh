# shellcheck shell=bash
# Sources whose pieces are far smaller, or far bigger, than usual.

test_many_tiny_files_in_one_split_take_little_memory() {
    mkdir tiny
    seq 20000 | split -l 1 -a 4 - tiny/
    mount_table --memory 16M --splits 1 --format tsv tiny mnt
    seq 20000 | cmp - mnt/split-00000.tsv
    holds "$(awk '/^VmHWM:/ { print $2 }' "/proc/$DAEMON/status") < (16 + 64) * 1024"
}

test_a_row_bigger_than_the_budget_is_not_rendered_for_every_read() {
    { head -c 20M /dev/zero | tr '\0' x && echo; } >row.txt
    mount_table --memory 16M --format tsv row.txt mnt
    cmp row.txt mnt/split-00000.tsv
    holds "$(counter bytes_rendered) <= 2 * $(stat -c %s row.txt)"
}

peak_mib() { awk '/^VmHWM:/ { print int($2 / 1024) }' "/proc/$DAEMON/status"; }

test_threads_are_bounded_on_many_cores() {
    lines 400000 >a.tsv
    mount_table --threads 64 --memory 1G --splits 200 --format csv a.tsv mnt
    equal "$(printf '%s\n' mnt/* | timeout 120 xargs -P 200 -n 1 wc -l | awk '{ rows += $1 } END { print rows }')" 400000
    # Threads last as long as the mount: 64 and 12 spare, 20 for waiting, 16 for the kernel, and 2 more.
    holds "$(awk '/^Threads:/ { print $2 }' "/proc/$DAEMON/status") <= 64 + 12 + 20 + 16 + 2"
}

test_a_mount_under_a_limit_on_address_space_outlives_a_huge_row() {
    { head -c 60M /dev/zero | tr '\0' '\1' && echo; } >row.txt
    seq 10 >small.txt
    (ulimit -v 300000 && splitfs mount --log-file log --delimiter , --format jsonl row.txt small.txt mnt)
    note_daemon mnt
    fails 'Input/output error' cat mnt/split-00000.jsonl
    has 'no memory for .*ulimit -v' log
    equal "$(wc -l <mnt/split-00001.jsonl)" 10
}

test_a_mount_outlives_a_limit_on_the_size_of_files() {
    seq 100000 >a.txt
    (ulimit -f 0 && splitfs mount --splits 50 --format tsv a.txt mnt 2>/dev/null)
    note_daemon mnt
    cat mnt/* | cmp - a.txt
    sleep 0.2
    equal "$(attribute splits mnt)" 50
}

test_plans_of_nested_views_take_no_list_or_are_refused() {
    local path=mnt level
    seq 1000000 >a.txt
    mount_table --memory 16M a.txt mnt
    for level in {1..8}; do path+=/@splits+99999$level; done
    equal "$(attribute splits "$path")" 999998
    equal "$(attribute splits mnt/@split-rows+30)" 33334
    fails 'Cannot allocate memory' stat mnt/@split-rows+30/@split-rows+31
    has 'raise --memory' log
    holds "$(peak_mib) < 48"
    fails 'Invalid argument' stat "mnt$(printf '/@header%.0s' {1..65})"
    has 'limit of 64 nested views' log
}

test_a_merge_of_a_thousand_tables_stays_within_the_budget() {
    local number
    lines 2000 | splitfs import --schema n:int,k:string,v:string --sort-by k --input-format tsv - t
    for number in {1000..1999}; do cp -R t "t$number"; done
    mount_table --memory 16M --merge --splits 3 --columns k,source_table,n,v t???? mnt
    cat mnt/* | sort --check --stable -k 1,1 -k 2,2n
    equal "$(cat mnt/* | wc -l)" 2000000
    holds "$(peak_mib) < 16 + 48"
}
