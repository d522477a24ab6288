# shellcheck shell=bash
# What the tests share. A test runs in an empty directory of its own, which has the mount point `mnt`.

TOP=$(realpath "$HERE/../..")

# Checks

fail() {
    local frame
    echo "$*" >&2
    for ((frame = 1; frame < ${#FUNCNAME[@]} - 1; frame++)); do
        echo "  in ${FUNCNAME[frame]}, ${BASH_SOURCE[frame]##*/}:${BASH_LINENO[frame - 1]}" >&2
    done
    exit 1
}

# equal FOUND EXPECTED. Two commands that failed would both give nothing, so nothing is never equal.
equal() { [[ -n $2 && $1 == "$2" ]] || fail "expected '$2', found '$1'"; }

# holds EXPRESSION, in shell arithmetic.
holds() { (($1)) || fail "not true: $1"; }

# has PATTERN FILE, and lacks PATTERN FILE, with extended regular expressions.
has() { grep -Eqa -- "$1" "$2" || fail "no '$1' in $2: $(head -c 1000 "$2")"; }
lacks() { [[ -f $2 && $(grep -Eca -- "$1" "$2" || true) == 0 ]] || fail "'$1' in $2: $(head -c 1000 "$2")"; }

empty() { [[ -f $1 && ! -s $1 ]] || fail "$1 is not empty: $(head -c 1000 "$1")"; }

# fails PATTERN COMMAND...: it fails, and says PATTERN on standard error. Leaves the files `out` and `err`.
fails() {
    local pattern=$1
    shift
    if "$@" >out 2>err; then fail "succeeded: $*"; fi
    grep -Eqa -- "$pattern" err || fail "$* did not say '$pattern': $(head -c 1000 err)"
}

# eventually COMMAND...: tries until it succeeds. The limit is there only to turn a hang into a failure.
eventually() {
    local end=$((SECONDS + 30))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < end)) || fail "never true: $*"
        sleep 0.02
    done
}

# same_files DIRECTORY DIRECTORY: the same names, at least one, with the same bytes.
same_files() {
    equal "$(ls -A "$1")" "$(ls -A "$2")"
    diff -rq "$1" "$2" || fail "$1 and $2 differ"
}

# Mounts

attribute() { getfattr --absolute-names --only-values -n "user.splitfs.$1" "$2"; }

# counter NAME: one of the statistics of `mnt`.
counter() { attribute stats mnt | jq -e ".$1"; }

# note_daemon MOUNTPOINT sets DAEMON, and has `run` end that process if the test does not.
note_daemon() {
    DAEMON=$(attribute pid "$1")
    echo "$DAEMON" >>.daemons
}

# mount_table ARGUMENT... MOUNTPOINT mounts, logging to the file `log`.
mount_table() {
    splitfs mount --log-file log "$@"
    note_daemon "${!#}"
}

unmount_table() {
    splitfs unmount "${1:-mnt}"
    eventually has_ended "$DAEMON"
}

# It asks only the kernel, so it also sees a mount whose daemon is dead.
is_mounted() { grep -qF " $PWD/${1:-mnt} " /proc/self/mountinfo; }
is_unmounted() { if is_mounted "$@"; then return 1; fi; }

# Not every container's first process reaps orphans, so a zombie counts.
has_ended() { [[ ! -e /proc/$1 ]] || { grep -q '^State:.Z' "/proc/$1/status" && grep -qx 'Threads:.1' "/proc/$1/status"; }; }

# ends_with STATUS PID: waits for a child.
ends_with() {
    local status=0
    eventually has_ended "$2"
    wait "$2" || status=$?
    equal "$status" "$1"
}

# Sources

# table NAME [COPY] copies the demo table, `weblog`, or one from tests/data/zebra.
table() {
    local from=$TOP/tests/data/zebra/$1/table
    [[ $1 != weblog ]] || from=$TOP/demo/weblog
    cp -R "$from" "${2:-$1}"
    chmod -R u=rwX,go=rX "${2:-$1}"
}

# zebra_rows NAME: what Zebra's own reader returned for a table from tests/data/zebra, as JSON Lines.
zebra_rows() { cat "$TOP/tests/data/zebra/$1/rows.jsonl"; }

# lines COUNT [WORD]: distinct rows of three fields and uneven length, about 40 bytes each.
lines() {
    awk -v count="$1" -v word="${2:-row}" 'BEGIN {
        for (n = 0; n < count; n++)
            printf "%d\t%s-%d\t%s\n", n, word, n * 7919 % 10007, substr("the quick brown fox jumps over the lazy dog", n % 41 + 1)
    }'
}

# overwrite FILE OFFSET TEXT changes bytes in place.
overwrite() { printf %s "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

# real_files DIRECTORY ARGUMENT... writes each split as an ordinary file, without a mount.
real_files() {
    local directory=$1 index name
    shift
    mkdir "$directory"
    splitfs splits --json "$@" | jq -r '"\(.index) \(.name)"' | while read -r index name; do
        splitfs cat --split "$index" "$@" >"$directory/$name"
    done
}

# Root, and other users

needs_root() { ((EUID == 0)) || { echo "this test needs root" >&2; exit 77; }; }

# Starts the test again in a mount namespace, so that what it mounts over is unchanged for the rest of the machine.
needs_own_namespace() {
    needs_root
    [[ -n ${IN_OWN_NAMESPACE:-} ]] || IN_OWN_NAMESPACE=1 exec unshare --mount --propagation private bash "$0" "$TEST"
}

# as_user UID[:GID] COMMAND... The ids need no account.
as_user() { setpriv --reuid "${1%:*}" --regid "${1#*:}" --clear-groups "${@:2}"; }

NOBODY=65534

# Gives the namespace a /dev of its own, without /dev/fuse.
private_dev() {
    [[ -n ${IN_OWN_NAMESPACE:-} ]] || fail "call needs_own_namespace first"
    mount -t tmpfs -o mode=755 tmpfs /dev
    mknod -m 666 /dev/null c 1 3
    ln -s /proc/self/fd /dev/fd
}

# private_fuse MODE: a /dev of the namespace's own, with a node for FUSE.
private_fuse() {
    private_dev
    mknod -m "$1" /dev/fuse c 10 229
}

# private_fuse_conf TEXT: what /etc/fuse.conf says in this namespace.
private_fuse_conf() {
    [[ -n ${IN_OWN_NAMESPACE:-} ]] || fail "call needs_own_namespace first"
    echo "$1" >fuse.conf
    mount --bind fuse.conf /etc/fuse.conf
}

# mount_as_nobody ARGUMENT... mounts on `mnt` as an ordinary user, after `private_fuse 666`.
mount_as_nobody() {
    chown "$NOBODY" mnt
    as_user "$NOBODY" splitfs mount --no-cache "$@" mnt
    DAEMON=$(as_user "$NOBODY" getfattr --only-values -n user.splitfs.pid mnt)
    echo "$DAEMON" >>.daemons
}
