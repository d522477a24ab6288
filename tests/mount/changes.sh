# shellcheck shell=bash
# When a source file changes under a mount, a reader gets the old bytes or ESTALE, and never some of each.

# Each change takes the file, and another version of it.
change_replace() { cp "$2" new && mv new "$1"; }
change_rewrite() { dd if="$2" of="$1" conv=notrunc status=none; }
change_rewrite_unseen() { touch -r "$1" stamp && change_rewrite "$@" && touch -r stamp "$1"; }
change_truncate() { truncate -s 5000 "$1"; }
change_append() { cat "$2" >>"$1"; }
change_remove() { rm "$1"; }
change_to_fifo() { rm "$1" && mkfifo "$1"; }

# old_or_stale FILE reads on to the end, adding to `found`. That is then all of `expected`, or its start and ESTALE.
old_or_stale() {
    if cat "$1" >>found 2>err; then
        cmp found expected
    else
        has 'Stale file handle' err
        cmp -n "$(stat -c %s found)" found expected
    fi
}

# survives_changes FILE OTHER ARGUMENT...: `pristine` is mounted as `source`, and its FILE changes into OTHER.
survives_changes() {
    local file=source/$1 other=$2 change
    shift 2
    splitfs cat "$@" pristine >expected
    for change in $(compgen -A function change_); do
        echo "$change"
        rm -rf source && cp -R pristine source
        mount_table --no-cache --memory 16M --splits 1 "$@" source mnt
        exec 5<"$(echo mnt/*)"
        head -c 100000 <&5 >found
        "$change" "$file" "$other"
        old_or_stale - <&5
        exec 5<&-
        # Both a split that was read, and one that was never looked up.
        fails 'Stale file handle' cat mnt/*
        empty out
        fails 'Stale file handle' cat mnt/@split-size+1G/*
        has "$file: .*(changed|removed)" log
        unmount_table
        rm log
    done
}

test_raw_text() {
    mkdir pristine
    lines 100000 old >pristine/rows.tsv
    lines 100000 new >other
    survives_changes rows.tsv other
}

# This and the next have more text than the daemon can keep, so it has to go back to the source.
test_compressed_text() {
    mkdir pristine
    lines 250000 old | gzip -1 >pristine/rows.gz
    lines 250000 new | gzip -1 >other
    survives_changes rows.gz other
}

test_zebra() {
    table weblog pristine
    survives_changes Request/part-2 pristine/Request/part-0 --columns "$(printf 'url,agent,ms,%.0s' {1..20})ip"
}

test_splits_of_other_files_still_read() {
    table weblog
    real_files real weblog
    mount_table weblog mnt
    rm weblog/Visit/part-1
    fails 'Stale file handle' cat mnt/split-00001.tsv
    cmp {mnt,real}/split-00000.tsv
    cmp {mnt,real}/split-00002.tsv
}

test_a_table_swapped_for_another() {
    table sorted-a live
    mount_table live mnt
    cat mnt/split-00000.tsv >/dev/null
    mv live old && table sorted-b live
    for split in mnt/*; do fails 'Stale file handle' cat "$split"; done
}

test_new_files_do_not_appear() {
    mkdir parts
    echo first >parts/b
    mount_table parts mnt
    echo second >parts/a
    equal "$(cat mnt/* mnt/@splits+2/*)" $'first\nfirst'
}

test_a_write_that_races_the_reader() {
    lines 50000 old >expected
    lines 50000 new >other
    for _ in {1..10}; do
        cp expected rows.tsv
        : >found
        mount_table --no-cache --format tsv rows.tsv mnt
        change_rewrite rows.tsv other &
        old_or_stale mnt/*
        wait $!
        unmount_table
    done
}
