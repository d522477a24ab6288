# shellcheck shell=bash
# Nobody can read or size through a mount what the source's permissions keep from them.

STAFF=61000
# Each is UID:GID.
OWNER=61001:61001
MEMBER=61002:$STAFF
STRANGER=61003:61003

# gets_in USER: they can list, size and read everything, and get what root gets.
gets_in() {
    local path
    for path in mnt/* mnt/.splits.jsonl mnt/@splits+2/*; do
        as_user "$1" cat "$path" | cmp - "$path"
    done
    equal "$(as_user "$1" ls -l mnt)" "$(ls -l mnt)"
}

# kept_out USER: they learn nothing, before or after root has brought it all into the kernel's caches.
kept_out() {
    local path split
    split=$(ls mnt) && split=${split%%$'\n'*}
    for _ in cold warm; do
        for path in "$split" .splits.jsonl "@splits+2/$split"; do
            fails 'Permission denied' as_user "$1" cat "mnt/$path"
            fails 'Permission denied' as_user "$1" stat "mnt/$path"
            fails 'Permission denied' as_user "$1" getfattr -n user.splitfs.rows "mnt/$path"
            cat "mnt/$path" >/dev/null
        done
        fails 'Permission denied' as_user "$1" ls mnt
        fails 'Permission denied' as_user "$1" getfattr -n user.splitfs.schema mnt
    done
}

# The modes that Zebra gives a column group under `secure by uid:OWNER gid:STAFF perm:750`.
secure() { chown -R "${OWNER%:*}:$STAFF" "$1" && chmod -R 750 "$1"; }

test_only_the_mounting_user_gets_in_by_default() {
    needs_root
    table weblog
    mount_table weblog mnt
    kept_out "$NOBODY"
}

test_allow_other_admits_those_who_could_read_the_source() {
    local option
    needs_root
    table weblog
    for option in --allow-other -oallow_other; do
        mount_table "$option" weblog mnt
        gets_in "$NOBODY"
        unmount_table
    done
}

test_any_closed_file_or_directory_keeps_others_out() {
    local path
    needs_root
    for path in above above/t above/t/{.btschema,Visit,Visit/.meta,Request/part-0}; do
        echo "$path"
        rm -rf above && mkdir above && table weblog above/t
        chmod o= "$path"
        fails 'Permission denied' as_user "$NOBODY" splitfs cat above/t
        mount_table -o allow_other --splits 1 above/t mnt
        kept_out "$NOBODY"
        unmount_table
    done
}

test_a_link_does_not_open_a_closed_directory() {
    needs_root
    mkdir -m 700 closed && mkdir -m 755 open parts
    lines 10 | tee closed/rows.tsv >open/rows.tsv
    ln -s ../closed/rows.tsv parts/direct.tsv
    # Only the link in the middle is out of reach.
    ln -s ../open/rows.tsv closed/link.tsv && ln -s closed/link.tsv indirect.tsv
    for source in parts indirect.tsv; do
        fails 'Permission denied' as_user "$NOBODY" splitfs cat "$source"
        mount_table --allow-other "$source" mnt
        kept_out "$NOBODY"
        unmount_table
    done
}

test_a_directory_that_cannot_be_listed_keeps_others_out() {
    needs_root
    mkdir -m 711 parts
    lines 10 >parts/unguessable-name.tsv
    fails 'Permission denied' as_user "$NOBODY" splitfs cat parts
    mount_table --allow-other parts mnt
    kept_out "$NOBODY"
}

test_a_closed_pig_schema_keeps_others_out() {
    needs_root
    mkdir parts
    lines 10 >parts/part-0
    echo '{"fields":[{"name":"secret","type":55}]}' >parts/.pig_schema
    chmod 600 parts/.pig_schema
    mount_table --allow-other --format jsonl parts mnt
    has secret mnt/split-00000.jsonl
    kept_out "$NOBODY"
}

test_a_user_or_group_that_is_singled_out_stays_out() {
    needs_root
    lines 10 | tee acl.tsv >group.tsv
    setfacl -m "u:${MEMBER%:*}:-" acl.tsv
    chgrp "$STAFF" group.tsv && chmod 604 group.tsv
    for source in acl.tsv group.tsv; do
        fails 'Permission denied' as_user "$MEMBER" cat "$source"
        mount_table --allow-other "$source" mnt
        kept_out "$MEMBER"
        unmount_table
    done
}

test_a_secured_group_admits_its_owner_and_members() {
    needs_root
    table serialize-secure t
    secure t/Locked
    mount_table --allow-other t mnt
    gets_in "$OWNER"
    gets_in "$MEMBER"
    kept_out "$STRANGER"
    fails 'Permission denied' as_user "$STRANGER" cat mnt/@columns+c/split-00000.tsv
}

test_two_secured_groups_need_both() {
    needs_root
    table serialize-secure t
    secure t/Locked && secure t/CG0
    chown -R "$STRANGER" t/CG0
    mount_table --allow-other t mnt
    for user in "$OWNER" "$MEMBER" "$STRANGER"; do kept_out "$user"; done
}

test_a_projection_without_the_secured_group_is_open() {
    needs_root
    table serialize-secure t
    secure t/Locked
    mount_table --allow-other --cut-group CG0 --columns a,b --format jsonl t mnt
    gets_in "$STRANGER"
    as_user "$STRANGER" cat mnt/split-00000.jsonl | cmp - <(zebra_rows serialize-secure | jq -c '{a, b}')
    for view in @columns+c @cut-group+Locked; do fails 'Invalid argument' as_user "$STRANGER" ls "mnt/$view"; done
}

test_a_secured_group_that_is_cut_keeps_others_out() {
    needs_root
    table weblog
    secure weblog/Response
    mount_table --allow-other --columns url --split-size 20K weblog mnt
    kept_out "$STRANGER"
}

test_closing_the_source_closes_the_mount() {
    local path
    needs_root
    for path in above above/t/Visit above/t/Visit/part-0; do
        rm -rf above && mkdir above && table weblog above/t
        mount_table --allow-other above/t mnt
        as_user "$NOBODY" cat mnt/split-00000.tsv >/dev/null
        chmod o= "$path"
        for view in . @format+tsv; do
            fails 'Stale file handle|Permission denied' as_user "$NOBODY" cat "mnt/$view/split-00000.tsv"
            empty out
        done
        unmount_table
    done
}

test_closing_the_source_stops_new_sizes_and_counts() {
    needs_root
    mkdir above && table sorted-a above/t
    mount_table --allow-other above/t mnt
    chmod o= above
    # How many rows have a key, and how long they are, would give the table away bit by bit.
    as_user "$NOBODY" stat -c %s mnt/@keys+0..50/split-00000.tsv >size || echo 1 >size
    equal "$(cat size)" 1
    fails 'Stale file handle|Permission denied' as_user "$NOBODY" getfattr -n user.splitfs.rows mnt/@keys+0..60
}

test_cut_group_gets_round_a_group_that_the_user_may_not_read() {
    needs_own_namespace
    private_fuse 666
    table weblog
    splitfs cat --columns ip,url weblog >expected
    secure weblog/Response
    chown "$NOBODY" mnt
    fails 'Response.*Permission denied.*--cut-group' as_user "$NOBODY" splitfs mount --columns ip,url weblog mnt
    fails 'Response.*Permission denied' as_user "$NOBODY" splitfs mount --cut-group Visit weblog mnt
    mount_as_nobody --cut-group Visit --columns ip,url weblog
    as_user "$NOBODY" sh -c 'cat mnt/*' | cmp - expected
    as_user "$NOBODY" sh -c 'cat mnt/@splits+4/*' | cmp - expected
}

test_an_ordinary_user_shares_only_what_others_could_read() {
    needs_own_namespace
    private_fuse 666
    private_fuse_conf user_allow_other
    table weblog
    chown -R "$NOBODY:$STAFF" weblog && chmod -R o= weblog
    mount_as_nobody weblog
    fails 'Permission denied' as_user "$MEMBER" cat mnt/split-00000.tsv
    as_user "$NOBODY" splitfs unmount mnt
    mount_as_nobody --allow-other weblog
    gets_in "$MEMBER"
    kept_out "$STRANGER"
}

test_a_split_reads_again_once_its_source_is_opened_again() {
    needs_root
    mkdir above && table weblog above/t
    mount_table --allow-other above/t mnt
    chmod o= above
    equal "$(stat -c %s mnt/split-00000.tsv)" 1
    chmod o=rx above
    eventually as_user "$NOBODY" cp mnt/split-00000.tsv /dev/null
}
