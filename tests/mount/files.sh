# shellcheck shell=bash
# What a mount says about itself: names, stat, attributes, statfs and the manifest. And it cannot be written to.

# Every attribute of a path but `stats`, as sorted NAME=VALUE lines.
attributes() { getfattr -d "$1" | sed -n '/\.stats=/d; s/^user\.splitfs\.\([a-z_]*\)="\(.*\)"$/\1=\2/p' | sort; }

test_the_root_lists_only_splits() {
    table weblog
    mount_table weblog mnt
    test -d mnt/@header -a -f mnt/.splits.jsonl
    equal "$(ls -A mnt)" "$(printf 'split-%05d.tsv\n' 0 1 2)"
    for name in split-00003.tsv split-0.tsv split-000000.tsv split-00000.csv split-+0001.tsv other; do
        fails 'No such file' stat "mnt/$name"
    done
}

test_listing_names_renders_nothing() {
    table weblog
    mount_table --splits 500 weblog mnt
    equal "$(find mnt -name 'split-*' -type f | wc -l)" 500
    equal "$(counter bytes_rendered)" 0
}

test_empty_splits_are_listed() {
    mkdir nothing
    mount_table nothing mnt
    equal "$(stat -c '%n %s' mnt/*)" 'mnt/split-00000.txt 0'
    unmount_table
    printf '%0100d\nend\n' 0 >long.txt
    mount_table --split-size 40 long.txt mnt
    equal "$(stat -c %s mnt/* | xargs)" '101 0 4'
    cat mnt/* | cmp - long.txt
}

test_time_and_owner_are_the_sources() {
    lines 10 >rows.tsv
    touch -d '2010-01-02 03:04:05.678 UTC' rows.tsv
    if ((EUID == 0)); then chown 1234:5678 rows.tsv; fi
    mount_table rows.tsv mnt
    equal "$(stat -c '%y %u %g %s' mnt/split-00000.tsv)" "$(stat -c '%y %u %g %s' rows.tsv)"
    equal "$(stat -c %A mnt/split-00000.tsv)" -r--r--r--
}

test_attributes_of_a_zebra_split() {
    table weblog
    mount_table --split-size 20K --columns url,status --format csv weblog mnt
    equal "$(attributes mnt/split-00004.csv)" "columns=url,status
first_row=9738
format=csv
index=4
length=20480
offset=20480
path=$PWD/weblog/Response/part-1
rows=3077
segments=1
tag=file:$PWD/weblog/Response/part-1#4#20480#20480"
    local split row=0
    for split in mnt/*; do
        equal "$(attribute first_row "$split")" "$row"
        equal "$(attribute rows "$split")" "$(wc -l <"$split")"
        row=$((row + $(wc -l <"$split")))
    done
    equal "$row" 20000
    equal "$(attribute segments mnt/@splits+1/split-00000.csv)" 3
}

test_attributes_of_a_zebra_root() {
    table sorted-a
    mount_table sorted-a mnt
    equal "$(attributes mnt)" "kind=zebra
pid=$DAEMON
rows=600
schema=k:int,s:string,a:double
sort=k
source=$PWD/sorted-a
splits=3
storage=[k,s];[a]"
    equal "$(cat "/proc/$DAEMON/comm")" splitfs
    equal "$(counter bytes_rendered)" 0
    local bytes name
    bytes=$(cat mnt/* | wc -c)
    equal "$(counter bytes_rendered)" "$bytes"
    for name in bytes_read blocks_inflated cache_hits memory_in_use; do holds "$(counter "$name") > 0"; done
    fails 'No such attribute' attribute nothing mnt
}

test_attributes_of_text() {
    { echo $'n\tword\trest' && lines 1000; } >rows.tsv
    mount_table --split-size 10K --input-header rows.tsv mnt
    equal "$(attributes mnt/split-00001.tsv)" "columns=n,word,rest
format=raw
index=1
length=10240
offset=10240
path=$PWD/rows.tsv
rows=$(wc -l <mnt/split-00001.tsv)
segments=1
tag=file:$PWD/rows.tsv#1#10240#10240"
    equal "$(attributes mnt | cut -d = -f 1 | xargs)" 'kind pid schema source splits'
    equal "$(attribute kind mnt)" text
}

test_attributes_of_compressed_text() {
    lines 1000 | gzip >rows.tsv.gz
    mount_table --split-size 1K rows.tsv.gz mnt
    equal "$(attribute splits mnt)" 1
    equal "$(attribute rows mnt/split-00000.tsv)" 1000
    equal "$(attribute tag mnt/split-00000.tsv)" "file:$PWD/rows.tsv.gz#0#0#$(stat -c %s rows.tsv.gz)"
}

test_a_long_attribute_reaches_a_caller_with_a_short_buffer() {
    seq -s $'\t' -f 'column%g' 300 >wide.tsv
    mount_table --input-header wide.tsv mnt
    equal "$(python3 -c 'import os; print(os.getxattr("mnt/split-00000.tsv", "user.splitfs.columns").decode())')" \
        "$(seq -s , -f 'column%g' 300)"
}

test_statfs() {
    table weblog
    mount_table --splits 7 weblog mnt
    equal "$(stat -f -c '%c %a %f %l' mnt)" '7 0 0 255'
    holds "$(stat -f -c '%b * %S' mnt) >= $(cat weblog/*/part-* | wc -c)"
    equal "$(df --output=source,fstype mnt | tail -n 1 | xargs)" "$PWD/weblog fuse.splitfs"
    equal "$(counter bytes_rendered)" 0
}

test_writes_are_refused() {
    local before split=mnt/split-00000.tsv change
    table weblog
    before=$(find weblog -printf '%p %s %C@\n')
    mount_table weblog mnt
    for change in "touch mnt/new" "touch $split" "mkdir mnt/new" "rm -f $split" "mv $split mnt/new" "chmod 666 $split" \
        "truncate -s 0 $split" "tee -a $split" "ln -s x mnt/new" "ln $split mnt/new" "mkfifo mnt/@header/new" \
        "setfattr -n user.x -v 1 $split" "setfattr -x user.splitfs.index $split"; do
        fails 'Read-only file system' sh -c "$change"
    done
    equal "$(cat mnt/* | wc -l)" 20000
    unmount_table
    equal "$(find weblog -printf '%p %s %C@\n')" "$before"
}

test_the_manifest_is_the_plan() {
    table weblog
    mount_table --splits 1000 weblog mnt
    splitfs splits --json --resolve --splits 1000 weblog >plan
    python3 -S "$HERE/read.py" pread mnt/.splits.jsonl | cmp - plan
    equal "$(jq -r .name mnt/.splits.jsonl)" "$(ls mnt)"
    equal "$(jq -s 'map(.rows) | add' mnt/.splits.jsonl)" 20000
    cmp mnt/@format+csv/.splits.jsonl <(splitfs splits --json --resolve --splits 1000 --format csv weblog)
    equal "$(counter bytes_rendered)" 0
}

test_the_manifest_of_text_has_no_rows() {
    lines 1000 >rows.tsv
    mount_table --split-size 10K rows.tsv mnt
    cmp mnt/.splits.jsonl <(splitfs splits --json --split-size 10K rows.tsv)
    equal "$(jq -sc 'map(has("rows"))' mnt/.splits.jsonl)" '[false,false,false,false]'
    equal "$(counter bytes_rendered)" 0
}

test_a_directory_of_no_tfiles_is_one_empty_split() {
    mkdir none
    splitfs splits --json --kind tfile --merge none | splitfs cat --plan - >rows
    empty rows
}

test_attributes_too_long_to_copy_are_not_listed() {
    seq -s, -f 'measurement_%g' 1000 >wide.csv
    seq -s, 1000 >>wide.csv
    mount_table --input-header wide.csv mnt
    python3 -c 'import shutil; shutil.copytree("mnt", "copy")'
    getfattr -d mnt mnt/* >listed
    has '^user.splitfs.tag=' listed
    lacks '^user.splitfs.(columns|schema)=' listed
    equal "$(attribute columns mnt/*)" "$(head -n 1 wide.csv)"
}
