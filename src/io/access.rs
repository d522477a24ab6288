//! Who may read all of some files, as one owner, group and mode.
//!
//! Several files and the directories above them can admit a set of users that no single mode describes. The answer
//! then errs on the side of keeping people out.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::error::{Context, Result, ensure};
use crate::io::file::Ownership;
use crate::sys::files::has_acl;
use crate::sys::mounts;

/// The users who may do something: an owner, the members of a group, and everyone else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Readers {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) owner: bool,
    pub(crate) group: bool,
    pub(crate) others: bool,
}

impl Readers {
    fn is_everyone(self) -> bool {
        self.owner && self.group && self.others
    }

    /// `self`, less any class of user that `other` may keep some member of out.
    fn within(self, other: Self) -> Self {
        let any_stranger = other.group && other.others;
        // Their owner could be in any of our classes but the first. Root reads everything anyway.
        let their_owner = other.owner || other.uid == self.uid || other.uid == 0;
        let same_group = other.gid == self.gid;
        Self {
            owner: self.owner && (self.uid == 0 || if other.uid == self.uid { other.owner } else { any_stranger }),
            group: self.group && their_owner && if same_group { other.group } else { any_stranger },
            others: self.others && their_owner && if same_group { other.others } else { any_stranger },
            ..self
        }
    }

    /// Whether all of these, apart from `user`, are among `other`.
    pub(crate) fn are_among(self, other: Self, user: u32) -> bool {
        Requirements { all: vec![other], ..Requirements::default() }.admit(self, user)
    }

    /// The permission bits that give these users `bits`, which are of one class: 4 to read, 5 for a directory.
    pub(crate) fn mode(self, bits: u32) -> u32 {
        bits * (u32::from(self.owner) << 6 | u32::from(self.group) << 3 | u32::from(self.others))
    }
}

const READ: u32 = 4;
const SEARCH: u32 = 1;
/// The kernel's own limit.
const LINKS: usize = 40;

/// What it takes to find and read some files: to search every directory on the way to each, to list those that are
/// part of the source, and to read the files.
#[derive(Default)]
pub(crate) struct Requirements {
    all: Vec<Readers>,
    /// Canonical directories, and what has been required of them.
    seen: HashSet<(PathBuf, u32)>,
    /// The canonical path of each directory that has been passed through.
    resolved: HashMap<PathBuf, PathBuf>,
    /// The filesystems that have been entered.
    devices: HashSet<u64>,
}

impl Requirements {
    /// `files` must be absolute, and were found at or below `roots`.
    pub(crate) fn of<'a>(files: impl IntoIterator<Item = &'a Path>, roots: &[PathBuf]) -> Result<Self> {
        let (mut this, roots): (_, HashSet<&Path>) = (Self::default(), roots.iter().map(PathBuf::as_path).collect());
        for file in files {
            let target = this.resolve(file, 0)?;
            this.require(&target, READ)?;
            let depth =
                file.ancestors().enumerate().filter(|(_, above)| roots.contains(above)).last().map_or(0, |it| it.0);
            for listed in file.ancestors().skip(1).take(depth) {
                let listed = this.enter(listed, 0)?;
                this.require_once(listed, READ)?;
            }
        }
        Ok(this)
    }

    fn require(&mut self, path: &Path, bit: u32) -> Result<()> {
        let metadata = fs::metadata(path).in_file(path)?;
        let Ownership { uid, gid, mode, .. } = Ownership::of(&metadata);
        if self.devices.insert(metadata.dev())
            && let Some(uid) = mounts::sole_user(path, metadata.dev())
        {
            self.all.push(Readers { uid, gid, owner: true, group: false, others: false });
        }
        let mode = if has_acl(path) { mode & 0o700 } else { mode };
        let readers =
            Readers { uid, gid, owner: mode & bit << 6 != 0, group: mode & bit << 3 != 0, others: mode & bit != 0 };
        if !self.all.contains(&readers) {
            self.all.push(readers);
        }
        Ok(())
    }

    fn require_once(&mut self, directory: PathBuf, bit: u32) -> Result<()> {
        let key = (directory, bit);
        if !self.seen.contains(&key) {
            self.require(&key.0, bit)?;
            self.seen.insert(key);
        }
        Ok(())
    }

    /// Resolves a directory, and requires that it can be searched.
    fn enter(&mut self, directory: &Path, links: usize) -> Result<PathBuf> {
        if let Some(known) = self.resolved.get(directory) {
            return Ok(known.clone());
        }
        let canonical = self.resolve(directory, links)?;
        self.require_once(canonical.clone(), SEARCH)?;
        self.resolved.insert(directory.to_owned(), canonical.clone());
        Ok(canonical)
    }

    /// Follows `path` as the kernel would, entering every directory on the way, behind symbolic links too.
    fn resolve(&mut self, path: &Path, links: usize) -> Result<PathBuf> {
        let Some((parent, last)) = path.parent().zip(path.components().next_back()) else { return Ok(path.to_owned()) };
        let parent = self.enter(parent, links)?;
        if last == Component::ParentDir {
            return Ok(parent.parent().unwrap_or(&parent).to_owned());
        }
        match fs::read_link(parent.join(last)) {
            Ok(target) => {
                ensure!(links < LINKS, "{}: too many levels of symbolic links", path.display());
                self.resolve(&parent.join(target), links + 1)
            }
            Err(_) => Ok(parent.join(last)),
        }
    }

    /// As many as possible of those who meet every requirement. `user` is known to, and is always among them.
    pub(crate) fn readers(&self, user: u32) -> Readers {
        let strictest = self.all.iter().find(|readers| !readers.is_everyone()).or(self.all.first());
        let (uid, gid) = strictest.map_or((user, 0), |readers| (readers.uid, readers.gid));
        let gid = self.all.iter().find(|readers| readers.group && !readers.others).map_or(gid, |readers| readers.gid);
        let admit = |uid| {
            self.all
                .iter()
                .fold(Readers { uid, gid, owner: true, group: true, others: true }, |all, one| all.within(*one))
        };
        let readers = admit(uid);
        if user == 0 || readers.is_everyone() { readers } else { Readers { owner: true, ..admit(user) } }
    }

    /// Whether all of `readers`, apart from `user`, meet every requirement.
    pub(crate) fn admit(&self, readers: Readers, user: u32) -> bool {
        let left = self.all.iter().fold(readers, |all, one| all.within(*one));
        Readers { owner: left.owner || readers.owner && readers.uid == user, ..left } == readers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may(readers: Readers, uid: u32, groups: u32) -> bool {
        let in_group = groups & 1 << readers.gid != 0;
        uid == 0
            || if uid == readers.uid {
                readers.owner
            } else if in_group {
                readers.group
            } else {
                readers.others
            }
    }

    #[test]
    fn nobody_is_admitted_whom_a_requirement_keeps_out() {
        let mut dice = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let count = dice.usize(1..4);
            let one = |_| Readers {
                uid: dice.u32(..3),
                gid: dice.u32(..3),
                owner: dice.u8(..8) > 0,
                group: dice.u8(..3) > 0,
                others: dice.bool(),
            };
            let requirements = Requirements { all: (0..count).map(one).collect(), ..Requirements::default() };
            let readers = requirements.readers(0);
            assert!(requirements.admit(readers, 0));
            for (uid, groups) in (0..4).flat_map(|uid| (0..8).map(move |groups| (uid, groups))) {
                assert!(!may(readers, uid, groups) || requirements.all.iter().all(|one| may(*one, uid, groups)));
            }
        }
    }

    #[test]
    fn a_group_that_may_read_everything_is_admitted() {
        let open = Readers { uid: 0, gid: 0, owner: true, group: true, others: true };
        let secured = Readers { uid: 7, gid: 9, others: false, ..open };
        assert_eq!(Requirements { all: vec![open, secured], ..Requirements::default() }.readers(0), secured);
    }
}
