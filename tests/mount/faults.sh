# shellcheck shell=bash
# A fault costs only the splits that need the bytes, and never passes for an empty or a short file.

test_a_bad_block_fails_only_its_split() {
    table weblog
    real_files real --split-size 20K weblog
    overwrite weblog/Request/part-1 15000 XXXX
    mount_table --split-size 20K weblog mnt
    equal "$(ls mnt)" "$(ls real)"
    equal "$(stat -c %s mnt/split-00004.tsv)" 1
    fails 'Input/output error' bash -c ': <mnt/split-00004.tsv'
    for name in split-0000{0,1,2,3,5,6,7,8}.tsv; do cmp "mnt/$name" "real/$name"; done
    has "split-00004.tsv.*$PWD/weblog/Request/part-1: block 24 .*rows 3221\.\.3352" log
    equal "$(wc -l <log)" 1
}

test_a_bad_block_spares_views_that_do_not_need_it() {
    table weblog
    splitfs cat --columns ip,status weblog >columns
    splitfs cat --split-rows 1 --rows 9886..9887 weblog >before
    splitfs cat --split-rows 1 --rows 10018..10019 weblog >after
    overwrite weblog/Request/part-1 15000 XXXX
    mount_table weblog mnt
    cat mnt/@columns+ip,status/* | cmp - columns
    cmp mnt/@split-rows+1/split-09886.tsv before
    fails 'Input/output error' cat mnt/@split-rows+1/split-09887.tsv
    fails 'Input/output error' cat mnt/@split-rows+1/split-10017.tsv
    cmp mnt/@split-rows+1/split-10018.tsv after
}

test_a_failure_is_not_saved() {
    table weblog
    overwrite weblog/Request/part-1 15000 XXXX
    for _ in first second; do
        rm -f log
        mount_table weblog mnt
        fails 'split-00001.tsv: Input/output error' cat mnt/*
        has 'Request/part-1: block 24' log
        unmount_table
    done
}

test_truncated_compressed_text_fails_only_its_split() {
    local pack
    for pack in gzip:gz zstd:zst bzip2:bz2; do
        rm -rf parts && mkdir parts
        lines 5000 | "${pack%:*}" >"parts/a.${pack#*:}"
        head -c -9 "parts/a.${pack#*:}" >"parts/b.${pack#*:}"
        mount_table parts mnt
        cmp mnt/split-00000.txt <(lines 5000)
        equal "$(stat -c %s mnt/split-00001.txt)" 1
        fails 'Input/output error' cat mnt/split-00001.txt
        empty out
        has "parts/b.${pack#*:}" log
        unmount_table
    done
}

# The fault is that the daemon may open no more files. It keeps only so many open, so the first has been closed.
test_a_passing_fault_is_tried_again() {
    local n
    mkdir parts
    for n in {100..399}; do echo "row $n" >"parts/$n.txt"; done
    mount_table --format jsonl parts mnt
    prlimit --pid "$DAEMON" --nofile=0:
    equal "$(stat -c %s mnt/split-00050.jsonl)" 1
    fails 'Input/output error' cat mnt/split-00050.jsonl
    has 'parts/150.txt.*Too many open files' log
    prlimit --pid "$DAEMON" --nofile=256:
    eventually cat mnt/split-00050.jsonl
    equal "$(jq -r '.[]' mnt/split-00050.jsonl)" 'row 150'
    equal "$(stat -c %s mnt/split-00050.jsonl)" "$(splitfs cat --format jsonl parts/150.txt | wc -c)"
}

test_failing_splits_count_their_lines_in_one_pass() {
    awk 'BEGIN { for (n = 0; n < 100000; n++) printf "caf\351\t%094d\n", n }' >rows.tsv
    mount_table --no-cache --splits 20 --format jsonl rows.tsv mnt
    ls -l mnt >/dev/null
    has 'rows.tsv: line 95002: ' log
    holds "$(counter bytes_read) < 5 * $(stat -c %s rows.tsv)"
}
