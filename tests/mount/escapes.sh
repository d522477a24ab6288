# shellcheck shell=bash
# Commas, newlines and terminal escapes in paths and data stay text.

ODD=$'a,allow_other,suid "b\\\nINFO forged\e[31m\a\xc2\x9b\xff'

# is_plain FILE: UTF-8 with no control character but line ends, and no line that the name has started.
is_plain() {
    has forged "$1"
    lacks $'[\x01-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|^INFO forged' "$1"
    iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
}

# Prints the options of the mount on `mnt`: the kernel's, and the filesystem's.
mount_options() { awk -v at="$PWD/mnt" '$5 == at { print $6 "," $NF }' /proc/self/mountinfo; }

test_a_source_name_adds_no_mount_option() {
    table weblog "$ODD"
    mount_table "$ODD" mnt
    equal "$(cat mnt/* | wc -l)" 20000
    mount_options >options
    has '^ro,nosuid,nodev' options
    lacks allow_other options
    df mnt >listing
    is_plain listing
}

test_a_source_name_adds_no_option_through_fusermount() {
    local name
    needs_own_namespace
    private_fuse 666
    private_fuse_conf user_allow_other
    for name in "$ODD" 'a\,allow_other' "ends in \\"; do
        table weblog "$name"
        mount_as_nobody "$name"
        equal "$(as_user "$NOBODY" sh -c 'cat mnt/*' | wc -l)" 20000
        mount_options >options
        has '^ro,nosuid,nodev' options
        lacks allow_other options
        as_user "$NOBODY" splitfs unmount mnt
    done
}

test_an_odd_mount_point() {
    table weblog
    mkdir "$ODD"
    mount_table -v weblog "$ODD"
    equal "$(cat "$ODD"/* | wc -l)" 20000
    fails busy splitfs mount weblog "$ODD"
    is_plain err
    unmount_table "$ODD"
    is_plain log
}

test_commas_in_an_option_list_can_be_quoted() {
    printf 'a,\n' >rows.txt
    mount_table -o 'delimiter=\,,format=tsv,null="x,allow_other"' rows.txt mnt
    equal "$(cat mnt/*)" $'a\tx,allow_other'
    mount_options >options
    has ^ro options
    lacks allow_other options
}

test_the_log_stays_plain() {
    table weblog "$ODD"
    overwrite "$ODD/Request/part-1" 15000 XXXX
    mount_table "$ODD" mnt
    fails 'Input/output error' cat mnt/split-00001.tsv
    fails 'Invalid argument' ls "mnt/@columns+${ODD%$'\xff'}"
    fails 'Invalid argument' ls "mnt/@$ODD"
    is_plain log
    equal "$(wc -l <log)" 3
}

test_attributes_stay_plain() {
    local name
    printf '"%s",b\n1,2\n' $'x\nINFO forged\e[2J' >"$ODD.csv"
    mount_table --input-header "$ODD.csv" mnt
    for name in source:. schema:. {path,tag,columns}:split-00000.csv; do
        attribute "${name%:*}" "mnt/${name#*:}" >value
        is_plain value
        equal "$(wc -l <value)" 0
    done
    equal "$(wc -l <mnt/.splits.jsonl)" 1
    jq -e '.segments[0].path | contains("\nINFO forged")' mnt/.splits.jsonl
}

test_a_tag_cannot_forge_a_row() {
    echo row >$'a\tb\nc.txt'
    mount_table --tag-file --format tsv $'a\tb\nc.txt' mnt
    equal "$(cat mnt/*)" 'a\tb\nc.txt'$'\trow'
}

test_commands_print_plain_text() {
    local command
    printf '"%s",b\n1,2\n' $'x\nINFO forged\e[2J' >"$ODD.csv"
    table weblog "$ODD"
    for command in info splits; do
        splitfs "$command" --input-header "$ODD.csv" >text
        is_plain text
        splitfs "$command" "$ODD" >text
        is_plain text
    done
    overwrite "$ODD/Request/part-1" 15000 XXXX
    fails fault splitfs verify "$ODD"
    is_plain out
    is_plain err
    fails 'No such file' splitfs mount "$ODD/absent" mnt
    is_plain err
}
