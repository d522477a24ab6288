# shellcheck shell=bash
# `@option+value` directories: the same as the option anywhere else, and never more than the view above shows.

# agree PATH SOURCE OPTION...: the view at PATH, a mount with the options and `cat` with them are all the same.
agree() {
    local view=$1 sources
    read -ra sources <<<"$2"
    rm -rf real && mkdir -p direct
    real_files real "${@:3}" "${sources[@]}"
    [[ -n $(cat real/*) ]] || fail "$view has no rows"
    same_files "mnt/$view" real
    mount_table --no-cache "${@:3}" "${sources[@]}" direct
    same_files direct real
    unmount_table direct
}

# refused PATH [REASON]: looking it up is EINVAL, and the log says why.
refused() {
    : >log
    fails 'Invalid argument' ls "mnt/$1"
    grep -qF -- "${1##*/}: " log || fail "the log does not name $1: $(cat log)"
    has "${2:-.}" log
}

# shows PATH FILE: the rows of the view are those in FILE.
shows() { cat "mnt/$1"/* | cmp - "$2" || fail "$1 shows other rows than $2"; }

test_zebra_views_agree_with_cat_and_mount() {
    table weblog
    mount_table weblog mnt
    agree @columns+url,status/@format+csv/@header weblog --columns url,status --format csv --header
    agree @header/@format+csv/@columns+url,status weblog --columns url,status --format csv --header
    agree @split-size+20K/@tag-split/@tagFile weblog --split-size 20K --tag-split --tag-file
    agree @splits+4/@row-id/@shuffle-key+7/@format+jsonl weblog --splits 4 --row-id --shuffle-key 7 --format jsonl
    agree @rows+6000..7000/@split-rows+300/@format+pig weblog --rows 6000..7000 --split-rows 300 --format pig
    agree @null+NULL/@tag-path weblog --null NULL --tag-path
    agree @cut-group+Visit/@split-size+20K weblog --cut-group Visit --split-size 20K
    agree @format+csv/@splits+9/@format+tsv/@splits+2 weblog --splits 2
}

test_sorted_views_agree_with_cat_and_mount() {
    table sorted-a && table sorted-b
    mount_table sorted-a sorted-b mnt
    agree @merge/@splits+3 'sorted-a sorted-b' --merge --splits 3
    agree @keys+-20..120 'sorted-a sorted-b' --keys -20..120
    agree @keys+100../@merge/@columns+k,b/@row-id 'sorted-a sorted-b' --keys 100.. --merge --columns k,b --row-id
}

test_text_views_agree_with_cat_and_mount() {
    { echo n,word && seq -f '%g,"two, words"' 3000; } >rows.csv
    mount_table --input-header rows.csv mnt
    agree @splits+3 rows.csv --input-header --splits 3
    agree @columns+word/@header rows.csv --input-header --columns word --header
    agree @format+jsonl/@row-id/@split-rows+1100 rows.csv --input-header --format jsonl --row-id --split-rows 1100
}

test_a_wrong_view_is_einval_with_a_reason() {
    table weblog
    mount_table weblog mnt
    refused @ 'not an option'
    refused @colour colour
    refused @format=csv '@format\+csv'
    refused @format format
    refused @format+xml 'xml'
    refused @header+yes yes
    refused @splits+0 splits
    refused @splits+99999999999 splits
    refused @rows+9..3 rows
    refused @columns+stauts 'stauts.*status'
    refused @columns+ columns
    refused @keys+1..2 sorted
    refused @format+jsonl/@header jsonl
    for name in help version memory+1G log-file+x allow-other cache-dir+x; do refused "@$name"; done
    fails 'Invalid argument' ls mnt/@$'\xff'
    equal "$(cat mnt/* | wc -l)" 20000
}

test_columns_stay_hidden() {
    local view
    table weblog
    mount_table --columns url,status weblog mnt
    for view in @columns+{ip,'url,ip',' ip'} @{format+csv,splits+2,columns+url}/@columns+ip @columns+url/@columns+status; do
        refused "$view" 'left out'
    done
    for view in @columns+{,'*',\$1,'url,'} @format+raw @cut-group+Visit @kind+{text,tfile}; do refused "$view"; done
    splitfs cat --columns url,status weblog >expected
    for view in @format+tsv @splits+2 @rows+.. @columns+url,status @format+jsonl/@format+tsv; do
        shows "$view" expected
    done
    equal "$(jq -c keys mnt/@format+jsonl/* | sort -u)" '["status","url"]'
}

test_record_fields_and_map_keys_stay_hidden() {
    local view
    table record-split && table map-split
    mount_table --columns r.a,q.p --format jsonl record-split mnt
    for view in @columns+{r,r.b,q,q.w,id} @columns+q.p.x/@columns+{q.p,q.p.y}; do refused "$view" 'left out'; done
    cmp <(jq -c '.[]' mnt/@columns+q.p.y/*) <(zebra_rows record-split | jq -c .q.p.y)
    unmount_table
    mount_table --columns 'm#{k2|a}' --format jsonl map-split mnt
    for view in @columns+{m,n,'m#{other}','m#{k2|other}','n#{k2}','m#{k2},m'}; do refused "$view" 'left out'; done
    equal "$(jq -r '.[] // {} | keys[]' 'mnt/@columns+m#{k2}'/* | sort -u)" k2
}

test_the_sort_column_cannot_be_probed() {
    table sorted-a && table sorted-b
    mount_table --columns s sorted-a sorted-b mnt
    refused @keys+0..1 'sort column'
    refused @merge 'sort column'
    refused @splits+2/@keys+..5 'sort column'
}

test_rows_stay_hidden() {
    local view
    table small-blocks
    zebra_rows small-blocks | sed -n 501,700p >expected
    mount_table --rows 500..700 --format jsonl small-blocks mnt
    for view in @rows+{..,0..2000,400..,..900} @{splits+7,split-rows+9,split-size+1K,cut-group+CG0}{,/@rows+..}; do
        shows "$view" expected
    done
    for view in @rows+{0..500,700..,..0} @rows+0..10/@rows+.. @rows+900../@splits+3; do shows "$view" /dev/null; done
    shows @rows+600../@rows+..650/@rows+.. <(sed -n 101,150p expected)
    equal "$(attribute rows mnt/@rows+..)" 200
}

test_keys_stay_hidden() {
    local view
    table sorted-a
    zebra_rows sorted-a | jq -c 'select(.k >= -20 and .k < 60) | {k, s}' >expected
    holds "$(wc -l <expected) > 50"
    mount_table --keys -20..60 --columns k,s --format jsonl sorted-a mnt
    for view in @keys+{..,-999..999,-21..,..61} @rows+{..,0..600} @merge{,/@keys+..,/@splits+4} @split{s+5,-rows+7,-size+1K}; do
        shows "$view" expected
    done
    for view in @keys+{60..,..-20} @keys+100../@keys+.. @rows+0..5; do shows "$view" /dev/null; done
}

test_merging_and_keys_do_not_widen_rows() {
    local view
    table sorted-a && table sorted-b
    mount_table --rows 550..650 --row-id sorted-a sorted-b mnt
    seq 550 649 >expected
    for view in . @keys+.. @merge @merge/@rows+.. @merge/@splits+3 @keys+-999../@merge/@split-rows+7; do
        cut -f 1 "mnt/$view"/* | sort -n | cmp - expected || fail "$view shows other rows"
    done
}

test_text_stays_hidden() {
    local view
    printf '%s\n' 'secret title' 'name,pin,city' 'ann,secret1,"Oslo"' 'bob,secret2,Rome,secret3' >people.csv
    mount_table --skip-lines 1 --input-header --ragged --columns name,city people.csv mnt
    for view in @columns+{pin,\$1,\$3} @format+csv/@columns+pin; do refused "$view" 'left out'; done
    for view in @format+raw @format+tsv/@format+raw @columns+name/@format+raw; do refused "$view" raw; done
    for view in @{delimiter+';',quote+none,skip-lines+0,no-input-header,input-header,record-delimiter+x,encoding+none,kind+text}; do
        refused "$view" 'when it is mounted'
    done
    for view in . @format+{tsv,csv,jsonl,pig} @{header,splits+9,split-rows+1,row-id,tag-split,shuffle-key+1,columns+\$2}; do
        cat "mnt/$view"/* >rows
        has Rome rows
        lacks secret rows
    done
}

test_skipped_lines_stay_hidden() {
    local view
    printf '%s\n' 'secret title' 'secret names' 'a row' >rows.txt
    mount_table --skip-lines 2 rows.txt mnt
    refused @skip-lines+0 'when it is mounted'
    for view in . @format+{raw,jsonl} @{header,splits+20,split-size+3,split-rows+1}; do
        cat "mnt/$view"/* >rows
        has 'a row' rows
        lacks secret rows
    done
}

test_a_view_keeps_the_header_that_the_mount_implied() {
    printf '%s\n' $'name\tcity' $'ann\tOslo' >people.tsv
    mount_table --header --format tsv people.tsv mnt
    equal "$(cat mnt/@format+jsonl/*)" '{"name":"ann","city":"Oslo"}'
}

uses_less_than() { (($(counter memory_in_use) < $1)); }

# The kernel keeps a view whose files it has cached. Beyond 1,024 of those, the daemon makes it forget the oldest.
test_a_forgotten_view_is_freed() {
    local bytes before
    table weblog
    mount_table weblog mnt
    # Text that has been sized but not read stays in memory.
    bytes=$(stat -c %s mnt/@format+jsonl/@splits+1/split-00000.jsonl)
    before=$(counter memory_in_use)
    holds "before >= bytes"
    stat mnt/@null+{1..1100}/.splits.jsonl >/dev/null
    eventually uses_less_than $((before - bytes * 9 / 10))
    cat mnt/@format+jsonl/* | cmp - <(splitfs cat --format jsonl weblog)
}

test_a_view_in_use_outlasts_many_others() {
    local top=$PWD
    table weblog
    splitfs cat --format csv weblog >expected
    mount_table --splits 1 weblog mnt
    exec 5<mnt/@format+csv/split-00000.csv
    cd mnt/@header/@format+csv || exit
    stat "$top"/mnt/@splits+{1..200} >/dev/null
    cmp - "$top/expected" <&5
    tail -n +2 split-00000.csv | cmp - "$top/expected"
    equal "$(env pwd -P)" "$top/mnt/@header/@format+csv"
    cd "$top" || exit
}

test_many_large_views_stay_within_the_budget() {
    table weblog
    mount_table --memory 64M weblog mnt
    stat mnt/@splits+{100000..100080} >/dev/null
    holds "$(awk '/^VmHWM:/ { print $2 }' "/proc/$DAEMON/status") < (64 + 64) * 1024"
}

test_a_header_does_not_turn_hidden_values_into_names() {
    printf 'alice\tsecret\nbob\thidden\n' >rows.tsv
    mount_table --columns "\$0" rows.tsv mnt
    refused @header input-header
}

test_no_sort_column_of_any_table_can_be_probed() {
    printf '1\t30\ta\n1\t10\tb\n' >rows.tsv
    for order in pay pay,name k,pay; do
        splitfs import --schema k:int,pay:int,name:string --sort-by "$order" rows.tsv "by-$order"
    done
    mount_table --columns k,name by-pay by-pay,name mnt
    refused @keys+20.. 'sort column'
    unmount_table
    mount_table --columns k,name by-k,pay by-k,pay mnt
    refused @merge 'sort column'
    equal "$(cat mnt/@keys+1../* | wc -l)" 4
}

test_a_view_has_its_own_plan_in_its_manifest() {
    table sorted-a && table sorted-b
    mount_table sorted-a sorted-b mnt
    splitfs splits --json --resolve --merge --splits 3 sorted-a sorted-b | cmp - mnt/@merge/@splits+3/.splits.jsonl
    splitfs cat --plan mnt/@merge/.splits.jsonl >planned
    shows @merge planned
}

test_an_empty_split_starts_at_the_next_row() {
    table weblog
    mount_table weblog mnt
    equal "$(attribute first_row mnt/@rows+7000..7000/split-00000.tsv)" 7000
    equal "$(attribute first_row mnt/@rows+30000../@splits+2/split-00001.tsv)" 20000
}

test_a_view_cannot_show_a_partition_that_the_mount_hides() {
    mkdir -p t/day=1/secret=x
    echo a >t/day=1/secret=x/part-0
    mount_table --schema v:string --columns day,v t mnt
    equal "$(cat mnt/*)" $'1\ta'
    equal "$(cat mnt/@columns+day/*)" 1
    fails 'Invalid argument' ls mnt/@columns+secret
    fails 'Invalid argument' ls mnt/@no-partitions
    fails 'Invalid argument' ls mnt/@schema+w:int
}

test_a_header_cannot_bring_back_rows_of_text_that_the_mount_hides() {
    seq 0 5 >a.txt
    mount_table --rows 2..4 a.txt mnt
    equal "$(cat mnt/@rows+0..3/*)" 2
    fails 'Invalid argument' ls mnt/@header
}
