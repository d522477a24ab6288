# shellcheck shell=bash
# How a mount starts and ends.

# Starts `mount -f` as a terminal would: a shell's background jobs otherwise ignore SIGINT.
mount_in_foreground() {
    env --default-signal=INT splitfs mount -f "$@" mnt 2>stderr &
    eventually attribute pid mnt
    note_daemon mnt
    equal "$DAEMON" $!
}

test_it_is_usable_as_soon_as_mount_returns() {
    echo row >row.txt
    for _ in {1..20}; do
        splitfs mount row.txt mnt
        read -r row <mnt/split-00000.txt
        equal "$row" row
        splitfs unmount mnt
    done
}

test_the_daemon_lets_go_of_its_caller() {
    table weblog
    mkdir place
    # The pipe ends only when nothing holds it, under any number.
    echo | (cd place && splitfs mount ../weblog ../mnt 2>&1 7>&1) | timeout 30 cat >output
    empty output
    note_daemon mnt
    equal "$(readlink "/proc/$DAEMON"/fd/{0,1,2} "/proc/$DAEMON/cwd" | xargs)" '/dev/null /dev/null /dev/null /'
    equal "$(cut -d ' ' -f 6 "/proc/$DAEMON/stat")" "$DAEMON"
    equal "$(cat mnt/* | wc -l)" 20000
}

test_it_mounts_with_the_standard_streams_closed() {
    table weblog
    splitfs mount --log-file log weblog mnt <&- >&- 2>&-
    note_daemon mnt
    equal "$(cat mnt/* | wc -l)" 20000
}

test_errors_reach_the_caller() {
    table weblog
    refused() {
        local expected=$1 pattern=$2 status=0
        splitfs mount "${@:3}" mnt >out 2>err || status=$?
        equal "$status" "$expected"
        has "$pattern" err
        empty out
        is_unmounted
    }
    refused 1 'absent: No such file' absent
    refused 2 'stauts.*status' --columns stauts weblog
    refused 2 'stauts.*status' --log-file log --columns stauts weblog
    refused 2 'no option .colour' -o colour weblog
    refused 1 'absent/log: No such file' --log-file absent/log weblog
    truncate -s 20 weblog/.btschema
    refused 1 'weblog/.btschema' weblog
    refused 1 'weblog/.btschema' -f weblog
}

test_every_way_to_unmount_ends_the_daemon() {
    local command
    table weblog
    for command in 'splitfs unmount' umount 'fusermount3 -u'; do
        mount_table weblog mnt
        equal "$(cat mnt/* | wc -l)" 20000
        $command mnt
        is_unmounted
        eventually has_ended "$DAEMON"
    done
    empty log
}

test_unmount_takes_any_path_to_the_mount() {
    local path
    echo row >row.txt
    ln -s mnt link
    for path in mnt/ ./mnt/. link "$PWD/mnt"; do
        mount_table row.txt link
        unmount_table "$path"
        is_unmounted
    done
    fails 'mnt: no table is mounted there' splitfs unmount mnt
    fails 'absent: No such file' splitfs unmount absent
}

test_foreground_logs_to_standard_error() {
    table weblog
    mount_in_foreground weblog
    fails 'Invalid argument' ls mnt/@colour
    has '^splitfs: .*@colour' stderr
    splitfs unmount mnt
    ends_with 0 "$DAEMON"
}

test_signals_unmount() {
    local signal
    table weblog
    for signal in INT TERM HUP; do
        mount_in_foreground weblog
        kill -s "$signal" "$DAEMON"
        ends_with 0 "$DAEMON"
        is_unmounted
        empty stderr

        mount_table weblog mnt
        kill -s "$signal" "$DAEMON"
        eventually has_ended "$DAEMON"
        is_unmounted
    done
    empty log
}

test_the_log_file_is_private_and_appended_to() {
    table weblog
    mount_table -v weblog mnt
    unmount_table
    mount_in_foreground -v --log-file log weblog
    unmount_table
    empty stderr
    equal "$(stat -c %a log)" 600
    equal "$(grep -Ec "^[0-9-]{10}T[0-9:.]+Z INFO (mounted on|unmounted from) $PWD/mnt$" log)" 4
}

test_an_open_file_outlives_the_unmount() {
    local way
    table weblog
    for way in command signal; do
        mount_table --splits 1 weblog mnt
        exec 5<mnt/split-00000.tsv
        if [[ $way == command ]]; then
            splitfs unmount mnt 2>err
            has 'in use' err
        else
            kill "$DAEMON"
        fi
        eventually is_unmounted
        cmp - <(splitfs cat weblog) <&5
        exec 5<&-
        eventually has_ended "$DAEMON"
    done
    empty log
}

test_an_old_daemon_leaves_a_new_mount_alone() {
    local old ending
    echo old >old.txt
    echo new >new.txt
    for ending in close signal; do
        mount_table old.txt mnt
        old=$DAEMON
        exec 5<mnt/split-00000.txt
        splitfs unmount mnt
        mount_table new.txt mnt
        [[ $ending == close ]] || { kill "$old" && eventually has_taken_its_signals "$old"; }
        exec 5<&-
        eventually has_ended "$old"
        equal "$(cat mnt/*)" new
        unmount_table
    done
}

has_taken_its_signals() { has_ended "$1" || grep -Eq '^ShdPnd:.0+$' "/proc/$1/status"; }

test_a_second_signal_does_not_wait_for_readers() {
    table weblog
    mount_in_foreground weblog
    exec 5<mnt/split-00000.tsv
    kill "$DAEMON"
    eventually is_unmounted
    kill "$DAEMON"
    ends_with 143 "$DAEMON"
    fails 'not connected' cat <&5
}

test_a_killed_daemon_leaves_a_mount_that_unmount_clears() {
    table weblog
    mount_table weblog mnt
    exec 5<mnt/split-00000.tsv
    kill -KILL "$DAEMON"
    eventually has_ended "$DAEMON"
    fails 'not connected' cat <&5
    fails 'not connected' cat mnt/split-00001.tsv
    exec 5<&-
    fails 'stale.*splitfs unmount mnt' splitfs mount weblog mnt
    fails 'stale.*splitfs unmount mnt' splitfs mount weblog mnt/
    splitfs unmount mnt/
    is_unmounted
    mount_table weblog mnt
    equal "$(cat mnt/* | wc -l)" 20000
}

test_unmount_does_not_wait_for_a_stuck_daemon() {
    table weblog
    mount_table weblog mnt
    kill -STOP "$DAEMON"
    splitfs unmount mnt
    is_unmounted
    kill -CONT "$DAEMON"
    eventually has_ended "$DAEMON"
}

test_a_lone_path_lacks_its_mount_point() {
    table weblog
    fails 'no mount point is given' splitfs mount weblog
}

test_umount_is_unmount() {
    table weblog
    mount_table weblog mnt
    splitfs umount mnt
    is_unmounted
}

test_descriptors_of_the_caller_name_the_log_and_the_source() {
    echo row >rows.txt
    splitfs mount -v --log-file /dev/fd/7 /dev/fd/3 mnt 3<rows.txt 7>log
    note_daemon mnt
    equal "$(cat mnt/*)" row
    eventually grep -q 'mounted on' log
}

test_a_hangup_stays_ignored_under_nohup() {
    seq 10 >a.txt
    nohup splitfs mount --foreground a.txt mnt &>log &
    eventually attribute pid mnt
    note_daemon mnt
    kill -HUP "$DAEMON"
    kill -TERM "$DAEMON"
    # Heeded, the hangup would have made this the second signal, which ends a mount with a failure.
    ends_with 0 "$DAEMON"
}
