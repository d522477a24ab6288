# shellcheck shell=bash
# Sources whose pieces are far smaller, or far bigger, than usual.

test_many_tiny_files_in_one_split_take_little_memory() {
    mkdir tiny
    seq 20000 | split -l 1 -a 4 - tiny/
    mount_table --memory 16M --splits 1 --format tsv tiny mnt
    seq 20000 | cmp - mnt/split-00000.tsv
    holds "$(awk '/^VmHWM:/ { print $2 }' "/proc/$DAEMON/status") < (16 + 64) * 1024"
}

test_a_row_bigger_than_the_budget_is_not_rendered_for_every_read() {
    { head -c 20M /dev/zero | tr '\0' x && echo; } >row.txt
    mount_table --memory 16M --format tsv row.txt mnt
    cmp row.txt mnt/split-00000.tsv
    holds "$(counter bytes_rendered) <= 2 * $(stat -c %s row.txt)"
}
