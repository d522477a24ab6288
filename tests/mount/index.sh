# shellcheck shell=bash
# The saved index spares a later mount the rendering, and is never the cause of a wrong byte.

# The source and its view options.
VIEW=(weblog)

# visit [OPTION...] mounts, sets RENDERED and INFLATED to what `ls -l` cost, and compares the mount with `cat`.
visit() {
    mount_table "$@" "${VIEW[@]}" mnt
    ls -l mnt >/dev/null
    RENDERED=$(counter bytes_rendered) INFLATED=$(counter bytes_inflated)
    rm -rf real
    real_files real "${VIEW[@]}"
    same_files mnt real
    unmount_table
}

cold() {
    visit "$@"
    holds "$RENDERED > 0"
}

warm() {
    visit "$@"
    equal "$RENDERED" 0
}

test_a_second_mount_renders_nothing() {
    table weblog
    cold
    warm
    empty log
}

test_a_second_mount_inflates_no_text() {
    lines 50000 >rows.tsv
    gzip -k rows.tsv && zstd -q rows.tsv && bzip2 -1k rows.tsv
    for source in rows.tsv.{gz,zst,bz2}; do
        VIEW=(--splits 2 "$source")
        visit
        holds "$INFLATED >= $(stat -c %s rows.tsv)"
        warm
        # Opening a text file reads its first lines.
        holds "$INFLATED < $(stat -c %s rows.tsv) / 4"
    done
}

test_index_builds_it_ahead() {
    table weblog
    VIEW=(--format csv --splits 5 weblog)
    splitfs index "${VIEW[@]}"
    warm
}

test_index_serves_a_nested_view() {
    table weblog
    splitfs index --format csv --splits 5 weblog
    mount_table weblog mnt
    ls -l mnt/@format+csv/@splits+5 >/dev/null
    equal "$(counter bytes_rendered)" 0
}

test_a_signal_does_not_lose_it() {
    table weblog
    mount_table --splits 50 weblog mnt
    ls -l mnt >/dev/null
    kill "$DAEMON"
    eventually has_ended "$DAEMON"
    mount_table --splits 50 weblog mnt
    ls -l mnt >/dev/null
    equal "$(counter bytes_rendered)" 0
}

test_each_view_has_its_own() {
    local options
    table sorted-a && table sorted-b
    for options in '' '--format csv' --header '--null NULL' '--columns k' '--columns s' --row-id '--shuffle-key 1' \
        --tag-path --tag-split '--splits 2' '--splits 2 --merge' '--splits 2 --rows 5..' '--splits 2 --keys 5..'; do
        read -ra VIEW <<<"$options sorted-a sorted-b"
        visit
    done
    VIEW=(sorted-b sorted-a)
    cold
}

test_cache_dir() {
    table weblog
    splitfs index --cache-dir elsewhere weblog
    warm --cache-dir elsewhere
    cold --cache-dir relative/folder
    warm -o "cache_dir=$PWD/relative/folder"
    [[ ! -e $XDG_CACHE_HOME ]] || fail "the default folder was used"
    XDG_CACHE_HOME='' HOME=$PWD/home splitfs index weblog
    warm --cache-dir home/.cache/splitfs
}

test_no_cache() {
    table weblog
    cold --no-cache
    [[ ! -e $XDG_CACHE_HOME ]] || fail "--no-cache saved something"
    splitfs index weblog
    cold --no-cache
}

test_entries_are_private() {
    table weblog
    umask 0
    cold
    equal "$(stat -c %a cache/splitfs cache/splitfs/* | xargs)" '700 600'
}

test_a_bad_entry_is_rebuilt() {
    local entry damage other
    table weblog
    splitfs index --format jsonl --cache-dir other weblog
    splitfs index weblog
    entry=$(echo cache/splitfs/*) other=$(echo other/*)
    for damage in "truncate -s 0 $entry" "truncate -s -1 $entry" "overwrite $entry 20 XX" "overwrite $entry 7 9" \
        "cp $other $entry" "chmod 666 $entry" "ln -sf /dev/zero $entry"; do
        echo "$damage"
        $damage
        cold
        warm
    done
    rm "$entry" && mkfifo "$entry"
    cold
    warm
    empty log
}

test_another_users_entry_is_not_trusted() {
    needs_root
    table weblog
    splitfs index weblog
    chown "$NOBODY" cache/splitfs/*
    cold
}

test_an_unwritable_cache_is_no_error() {
    table weblog
    # A file in the way stops even root.
    touch cache
    cold
    cold --cache-dir cache/below
    empty log
    splitfs index weblog 2>err
    has 'nothing is saved.*cache/splitfs' err
}

test_a_changed_file_is_never_served_from_it() {
    local way
    VIEW=(--format tsv --split-size 8 rows.txt)
    for way in 'cp other rows.txt' 'mv other rows.txt'; do
        printf '%s\n' aaaaaaa bbbbbbb ccccccc >rows.txt
        printf '%s\n' 'a\a' aaaaaaabbb cc 'c\\cc' >other
        touch -d '2010-01-01' rows.txt other
        cold
        warm
        equal "$(stat -c '%s %y' other)" "$(stat -c '%s %y' rows.txt)"
        $way
        touch -d '2010-01-01' rows.txt
        cold
    done
}

test_damage_after_indexing_is_found_when_sizing() {
    table weblog
    splitfs index weblog
    touch -r weblog/Request/part-1 stamp
    overwrite weblog/Request/part-1 15000 XXXX
    touch -r stamp weblog/Request/part-1
    mount_table weblog mnt
    equal "$(stat -c %s mnt/split-00001.tsv)" 1
}
