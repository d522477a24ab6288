//! An inode number spells out what it stands for, so files need no table, however many there are.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum What {
    Directory,
    Manifest,
    Split(usize),
}

/// A file that failed has an inode of its own, so that no inode ever changes size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Inode {
    /// The number of the directory that it is, or is in.
    pub(super) directory: u64,
    pub(super) what: What,
    pub(super) failed: bool,
}

impl Inode {
    const CODE_BITS: u32 = 24;

    pub(super) fn of(directory: u64, what: What) -> Self {
        Self { directory, what, failed: false }
    }

    pub(super) fn number(self) -> u64 {
        let code = match self.what {
            What::Directory => 1,
            What::Manifest => 2,
            What::Split(split) => 4 + 2 * split as u64,
        };
        self.directory << Self::CODE_BITS | (code + u64::from(self.failed))
    }

    pub(super) fn from_number(number: u64) -> Self {
        let code = number & ((1 << Self::CODE_BITS) - 1);
        let what = match code / 2 {
            0 => What::Directory,
            1 => What::Manifest,
            pair => What::Split(pair as usize - 2),
        };
        Self { directory: number >> Self::CODE_BITS, what, failed: code > 1 && code % 2 == 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inode_numbers_say_what_they_are() {
        assert_eq!(Inode::of(0, What::Directory).number(), 1);
        for (what, failed) in [
            (What::Directory, false),
            (What::Manifest, true),
            (What::Split(0), false),
            (What::Split(crate::limits::SPLITS as usize), true),
        ] {
            let inode = Inode { directory: 9, what, failed };
            assert_eq!(Inode::from_number(inode.number()), inode);
        }
    }
}
