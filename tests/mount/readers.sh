# shellcheck shell=bash
# Ordinary tools get from a cold mount what they get from real files, and fail loudly on a split that is damaged.

# Each reader takes the path of a split, and prints what it learnt.
read_cat() { cat "$1"; }
read_wc() { wc -c <"$1" && wc -lc "$1" | awk '{ print $1, $2 }'; }
read_head() { head -n 1000 "$1"; }
read_tail() { tail -c 70001 "$1"; }
read_tac() { tac "$1"; }
read_dd() { dd if="$1" bs=4099 skip=33 count=20 status=none; }
read_sort() { sort -k 2 "$1"; }
read_grep() { grep -b 77 "$1"; }
read_awk() { awk -F '\t' '{ print NR, $2 }' "$1"; }
read_cp() { cp -f "$1" copy && cat copy; }
read_tar() { tar -cf archive -C "${1%/*}" . && tar -xOf archive "./${1##*/}"; }
read_rsync() { rm -rf synced && rsync -r --chmod=u+w "${1%/*}/" synced && cat synced/*; }
read_split() { split -n l/2/3 "$1" && split -n 3/3 "$1"; }
read_parallel() { parallel --will-cite --pipepart --keep-order --block -1 -j 2 -a "$1" cksum; }
read_mmap() { python3 -S "$HERE/read.py" mmap "$1"; }
read_pread() { python3 -S "$HERE/read.py" pread "$1"; }
read_sendfile() { python3 -S "$HERE/read.py" sendfile "$1"; }
read_seek() { python3 -S "$HERE/read.py" seek "$1"; }

# compare_readers SPLIT ARGUMENT... Every reader gets a new mount, and is the first to ask it for anything.
compare_readers() {
    local split=$1 reader
    shift
    real_files real "$@"
    for reader in $(compgen -A function read_); do
        mount_table --no-cache "$@" mnt
        "$reader" "mnt/$split" >found
        "$reader" "real/$split" >expected
        [[ -s expected ]] || fail "$reader printed nothing"
        cmp found expected || fail "$reader differs"
        unmount_table
    done
    empty log
}

# readers_fail SPLIT ARGUMENT...
readers_fail() {
    local split=$1 reader
    shift
    for reader in $(compgen -A function read_); do
        mount_table --no-cache "$@" mnt
        fails "Input/output error|annot open.*$split" "$reader" "mnt/$split"
        unmount_table
    done
}

test_zebra() {
    table weblog
    compare_readers split-00001.tsv --splits 3 weblog
    equal "$(cat real/* | wc -l)" 20000
}

test_zebra_gives_the_rows_that_zebra_read() {
    table small-blocks
    mount_table --split-size 5K --format jsonl small-blocks mnt
    equal "$(echo mnt/*)" "$(echo mnt/split-0000{0..6}.jsonl)"
    cmp <(cat mnt/*) <(zebra_rows small-blocks)
}

test_raw_text() {
    lines 40000 >rows.tsv
    compare_readers split-00001.tsv --split-size 600K rows.tsv
    cat real/* | cmp - rows.tsv
}

test_gzip_text() {
    mkdir parts
    lines 100 first | gzip >parts/a.tsv.gz
    lines 20000 second | gzip >parts/b.tsv.gz
    compare_readers split-00001.tsv parts
    cat real/* | cmp - <(gzip -dc parts/*)
}

test_zstd_and_bzip2_text() {
    local source reader
    lines 40000 >rows.tsv
    zstd -q rows.tsv
    bzip2 -1k rows.tsv
    for source in rows.tsv.zst rows.tsv.bz2; do
        for reader in read_cat read_mmap read_pread; do
            mount_table --no-cache --splits 1 "$source" mnt
            "$reader" mnt/split-00000.tsv | cmp - rows.tsv
            unmount_table
        done
    done
    mount_table --splits 4 rows.tsv.bz2 mnt
    equal "$(find mnt -type f -size +100k | wc -l)" 4
    cat mnt/* | cmp - rows.tsv
}

test_every_reader_fails_on_a_damaged_block() {
    table weblog
    overwrite weblog/Request/part-1 15000 XXXX
    readers_fail split-00001.tsv weblog
}

test_every_reader_fails_on_damaged_gzip() {
    lines 20000 | gzip >rows.tsv.gz
    overwrite rows.tsv.gz 50000 XXXX
    readers_fail split-00000.tsv rows.tsv.gz
}
