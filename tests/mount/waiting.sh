# shellcheck shell=bash
# A lookup that takes long holds up nobody else, and whoever waits for it can be stopped.
#
# No test here races a clock. The source of split 0 lies on another mount, whose daemon is stopped, so the lookup
# lasts until the test lets it end.

mount_with_a_stalled_split() {
    lines 100000 slow >slow.tsv
    lines 1000 quick >quick.tsv
    mkdir lower
    mount_table slow.tsv lower
    LOWER=$DAEMON
    mount_table --format tsv lower/split-00000.tsv quick.tsv mnt
    kill -STOP "$LOWER"
}

is_waiting() { grep -Eq 'request_wait_answer|fuse_|folio_wait|wait_on_page' "/proc/$1/wchan"; }

# start_reader COMMAND... sets READER to a process that is waiting for the mount.
start_reader() {
    env --default-signal=INT "$@" >reader.out 2>reader.err &
    READER=$!
    eventually is_waiting "$READER"
}

test_a_slow_lookup_blocks_nobody_else() {
    mount_with_a_stalled_split
    start_reader cat mnt/split-00000.tsv
    equal "$(timeout 30 ls mnt | xargs)" 'split-00000.tsv split-00001.tsv'
    timeout 30 cmp mnt/split-00001.tsv quick.tsv
    equal "$(timeout 30 wc -l <mnt/@format+jsonl/split-00001.jsonl)" 1000
    equal "$(attribute splits mnt)" 2
    is_waiting "$READER"
    kill -CONT "$LOWER"
    ends_with 0 "$READER"
    cmp reader.out slow.tsv
}

test_a_signal_frees_the_caller() {
    local signal
    mount_with_a_stalled_split
    for signal in INT TERM KILL; do
        start_reader cat mnt/split-00000.tsv
        kill -s "$signal" "$READER"
        ends_with $((128 + $(kill -l "$signal"))) "$READER"
    done
    kill -CONT "$LOWER"
    cmp mnt/split-00000.tsv slow.tsv
    unmount_table
    empty log
}

test_ctrl_c_frees_a_caller_that_handles_it() {
    mount_with_a_stalled_split
    start_reader python3 -S -c 'open("mnt/split-00000.tsv")'
    kill -INT "$READER"
    ends_with 130 "$READER"
    has KeyboardInterrupt reader.err
}

test_a_harmless_signal_does_not_fail_the_lookup() {
    mount_with_a_stalled_split
    # Unlike Python, the shell does not try `stat` again after EINTR.
    start_reader bash -c 'trap : USR1; test -s mnt/split-00000.tsv'
    kill -USR1 "$READER"
    cmp mnt/split-00001.tsv quick.tsv
    is_waiting "$READER"
    kill -CONT "$LOWER"
    ends_with 0 "$READER"
}

test_ctrl_c_works_after_a_harmless_signal() {
    mount_with_a_stalled_split
    start_reader bash -c 'trap : USR1; test -s mnt/split-00000.tsv'
    kill -USR1 "$READER"
    cmp mnt/split-00001.tsv quick.tsv
    kill -INT "$READER"
    ends_with 130 "$READER"
}

test_unmount_lets_a_lookup_finish() {
    mount_with_a_stalled_split
    start_reader cat mnt/split-00000.tsv
    timeout 30 splitfs unmount mnt
    is_unmounted
    kill -CONT "$LOWER"
    ends_with 0 "$READER"
    cmp reader.out slow.tsv
    eventually has_ended "$DAEMON"
}

test_the_daemon_ends_without_a_lookup_that_nobody_wants() {
    mount_with_a_stalled_split
    start_reader cat mnt/split-00000.tsv
    kill -KILL "$READER"
    ends_with 137 "$READER"
    splitfs unmount mnt
    is_unmounted
    # The kernel has the daemon wait to close a file of the stopped mount.
    kill -CONT "$LOWER"
    eventually has_ended "$DAEMON"
    empty log
}

test_killing_the_daemon_fails_the_lookup() {
    mount_with_a_stalled_split
    start_reader cat mnt/split-00000.tsv
    kill -KILL "$DAEMON"
    kill -CONT "$LOWER"
    ends_with 1 "$READER"
    has 'connection abort|not connected' reader.err
    empty reader.out
    unmount_table
    is_unmounted
}

test_stalled_reads_of_raw_text_hold_up_nobody_else() {
    local block
    lines 1000000 slow >slow.tsv
    lines 1000 quick >quick.tsv
    mkdir lower
    mount_table slow.tsv lower
    LOWER=$DAEMON
    mount_table lower/split-00000.tsv quick.tsv mnt
    exec 3<mnt/split-00000.tsv
    kill -STOP "$LOWER"
    for block in {1..30}; do
        start_reader python3 -S -c "import os; os.pread(3, 1, $block << 20)"
    done
    timeout 30 cmp mnt/split-00001.tsv quick.tsv
    kill -CONT "$LOWER"
    ends_with 0 "$READER"
}
