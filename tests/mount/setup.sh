# shellcheck shell=bash
# Mounting as an ordinary user and through mount(8), and what is said when the machine is not ready for a mount.

test_a_bad_mount_point_is_explained() {
    table weblog
    fails 'absent: .*does not exist.*mkdir' splitfs mount weblog absent
    touch file
    fails 'file: .*not a directory' splitfs mount weblog file
    mkdir full && touch full/file
    fails 'full: .*not empty.*empty directory' splitfs mount weblog full
    fails 'hide the source.*empty directory' splitfs mount weblog weblog
    mount_table weblog mnt
    fails 'mnt: .*busy.*splitfs unmount mnt' splitfs mount weblog mnt
    equal "$(grep -cF " $PWD/" /proc/self/mountinfo)" 1
    equal "$(cat mnt/* | wc -l)" 20000
}

test_unmount_leaves_other_filesystems_alone() {
    needs_own_namespace
    mount -t tmpfs tmpfs mnt
    fails 'no table is mounted there' splitfs unmount mnt
    is_mounted
}

test_a_missing_device_is_explained() {
    needs_own_namespace
    private_dev
    table weblog
    fails '/dev/fuse is missing.*modprobe fuse.*--device /dev/fuse' splitfs mount weblog mnt
    chown "$NOBODY" mnt
    fails '/dev/fuse is missing' as_user "$NOBODY" splitfs mount weblog mnt
    equal "$(splitfs cat weblog | wc -l)" 20000
}

test_a_closed_device_is_explained() {
    needs_own_namespace
    private_fuse 600
    table weblog
    fails 'may not open /dev/fuse.*chmod 666' as_user "$NOBODY" sh -c 'splitfs mount weblog mnt'
}

# Covers each directory that has fusermount3 with a view of it that does not.
hide_fusermount() {
    local directory
    for directory in $(type -ap fusermount3 | xargs realpath | xargs dirname | sort -u); do
        mkdir -p "hidden$directory"
        mknod "hidden$directory/fusermount3" c 0 0
        mknod "hidden$directory/fusermount" c 0 0
        mount -t overlay -o "lowerdir=$PWD/hidden$directory:$directory" overlay "$directory"
    done
    hash -r
    fails 'not found' sh -c fusermount3
}

test_only_root_can_do_without_fusermount() {
    needs_own_namespace
    private_fuse 666
    mkdir hidden && mount -t tmpfs tmpfs hidden
    hide_fusermount
    table weblog
    chown "$NOBODY" mnt
    fails 'fusermount3 is missing.*install.*fuse3' as_user "$NOBODY" splitfs mount weblog mnt
    mount_table weblog mnt
    equal "$(cat mnt/* | wc -l)" 20000
    unmount_table
    is_unmounted
}

test_an_ordinary_user_mounts_and_unmounts() {
    local ending
    needs_own_namespace
    private_fuse 666
    table weblog
    for ending in unmount signal kill busy; do
        mount_as_nobody weblog
        equal "$(awk '/^Uid:/ { print $2, $3 }' "/proc/$DAEMON/status")" "$NOBODY $NOBODY"
        as_user "$NOBODY" sh -c 'cat mnt/*' | cmp - <(splitfs cat weblog)
        case $ending in
            unmount) as_user "$NOBODY" splitfs unmount mnt ;;
            signal) kill "$DAEMON" ;;
            kill)
                kill -KILL "$DAEMON"
                eventually has_ended "$DAEMON"
                fails 'stale.*splitfs unmount' as_user "$NOBODY" splitfs mount weblog mnt
                as_user "$NOBODY" splitfs unmount mnt
                ;;
            busy) as_user "$NOBODY" sh -c 'splitfs unmount mnt <mnt/split-00000.tsv' ;;
        esac
        eventually has_ended "$DAEMON"
        is_unmounted
    done
}

test_an_ordinary_user_is_told_what_is_in_the_way() {
    needs_own_namespace
    private_fuse 666
    private_fuse_conf ''
    table weblog
    fails 'must own the mount point' as_user "$NOBODY" splitfs mount weblog mnt
    chown "$NOBODY" mnt
    fails 'user_allow_other to /etc/fuse.conf' as_user "$NOBODY" splitfs mount --allow-other weblog mnt
    is_unmounted
}

test_mount_8_mounts_an_fstab_line() {
    needs_own_namespace
    table weblog
    # mount(8) drops PATH, so the binary has to be in a system directory.
    mount --bind "$(dirname "$(command -v splitfs)")" /usr/local/bin
    echo "$PWD/weblog $PWD/mnt fuse.splitfs ro,nofail,no_cache,splits=2,format=csv,columns=url,columns=ms 0 0" >fstab
    mount --fstab fstab "$PWD/mnt"
    note_daemon mnt
    real_files real --splits 2 --format csv --columns url,ms weblog
    same_files mnt real
    umount mnt
    eventually has_ended "$DAEMON"
}
