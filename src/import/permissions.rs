//! Who may read a new table: no one who cannot read its sources, unless `secure by` says so.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use super::staging::Staging;
use crate::error::{Context, Error, Result};
use crate::import::writer::Design;
use crate::io::access::{Readers, Requirements};
use crate::io::{output_file, walk};
use crate::source::zebra::storage::GroupPlan;
use crate::sys::{files, mounts, users};

/// The owners of a directory and its files, and the mode of the files.
#[derive(Clone, Copy)]
struct Access {
    uid: u32,
    gid: u32,
    mode: u32,
}

impl Access {
    fn readers(self) -> Readers {
        let Self { uid, gid, mode } = self;
        // An owner can give themselves any permission.
        Readers { uid, gid, owner: true, group: mode & 0o040 != 0, others: mode & 0o004 != 0 }
    }

    /// Some filesystems have fixed modes, and not all of them say so. That is no harm if no more users can read.
    fn apply(self, file: &File, mode: u32, is_private: bool) -> Result<()> {
        self.set_owners(file)?;
        let outcome = file.set_permissions(fs::Permissions::from_mode(mode));
        if !is_private && file.metadata()?.mode() & 0o044 & !mode != 0 {
            let cause = outcome.map_or_else(|error| error.to_string(), |()| "its filesystem ignores them".to_owned());
            return Err(Error::data(format_args!("cannot set its permissions to {mode:o}: {cause}")));
        }
        Ok(())
    }

    fn set_owners(self, file: &File) -> Result<()> {
        let now = file.metadata()?;
        let (uid, gid) = ((now.uid() != self.uid).then_some(self.uid), (now.gid() != self.gid).then_some(self.gid));
        if uid.or(gid).is_some() {
            fchown(file, uid, gid)?;
        }
        Ok(())
    }

    /// Applies it to a directory and the files in it, and syncs them all.
    fn seal(self, directory: &Path, is_private: bool) -> Result<()> {
        let seal = |file: File, mode: u32| self.apply(&file, mode, is_private).map(|()| file);
        let names = walk::names(directory)?;
        // Each sync waits for the disk. For many files, one for the whole filesystem is far quicker.
        let one_by_one = names.len() <= 64;
        for path in names.iter().map(|name| directory.join(name)).filter(|path| path.is_file()) {
            let file = seal(File::open(path)?, self.mode)?;
            if one_by_one {
                output_file::sync(&file)?;
            }
        }
        let directory = seal(File::open(directory)?, self.mode | (self.mode & 0o444) >> 2)?;
        if !one_by_one {
            files::sync_filesystem(&directory)?;
        }
        Ok(output_file::sync(&directory)?)
    }

    /// Lets the readers of a group through the table's own directory, and as few others as one mode can.
    fn admit(&mut self, group: Self) {
        let other_members = group.mode & 0o040 != 0 && self.mode & 0o040 != 0 && group.gid != self.gid;
        if group.mode & 0o004 != 0 || group.uid != self.uid || other_members {
            self.mode |= 0o044;
        } else if group.mode & 0o040 != 0 && self.mode & 0o044 == 0 {
            (self.gid, self.mode) = (group.gid, self.mode | 0o040);
        }
    }
}

fn user_id(name: &str) -> Result<u32> {
    users::user_id(name).ok_or_else(|| Error::usage(format_args!("there is no user `{name}`")))
}

fn group_id(name: &str) -> Result<u32> {
    users::group_id(name).ok_or_else(|| Error::usage(format_args!("there is no group `{name}`")))
}

/// What a new file would get, less whatever would admit someone whom `sources` keep out. `probe` is a new file.
fn like_sources(sources: &[PathBuf], probe: &File) -> Result<Access> {
    let (requirements, new) = (Requirements::of(sources.iter().map(PathBuf::as_path), sources)?, probe.metadata()?);
    let (uid, own, theirs) = (new.uid(), new.gid(), requirements.readers(new.uid()).gid);
    for (gid, others) in [(own, true), (theirs, false), (own, false)] {
        let readers = Readers { uid, gid, owner: true, group: true, others };
        let access = Access { uid, gid, mode: new.mode() & readers.mode(6) };
        if requirements.admit(readers, uid) && access.set_owners(probe).is_ok() {
            return Ok(access);
        }
    }
    Ok(Access { uid, gid: own, mode: new.mode() & 0o600 })
}

pub(super) struct Permissions<'a> {
    table: Access,
    groups: Vec<(&'a str, Access)>,
    /// Whether its filesystem admits nobody else, whatever the modes say.
    is_private: bool,
}

impl<'a> Permissions<'a> {
    /// Fails now, before any row is read, if the owners cannot be set. Only a hint that the user `gave` can widen
    /// access: a source's own may be older than the source's permissions.
    pub(super) fn plan(sources: &[PathBuf], design: &'a Design, gave: bool, staging: &Staging) -> Result<Self> {
        let probe = File::create(staging.directory.join(".probe")).in_file(&staging.destination)?;
        let (base, user) = (like_sources(sources, &probe)?, users::current());
        let is_private = mounts::sole_user(&staging.directory, probe.metadata()?.dev()).is_some();
        let mut this = Self { table: base, groups: Vec::new(), is_private };
        for GroupPlan { name, clause, .. } in &design.groups {
            let secured = || {
                let access = Access {
                    uid: clause.uid.as_deref().map_or(Ok(base.uid), user_id)?,
                    gid: clause.gid.as_deref().map_or(Ok(base.gid), group_id)?,
                    mode: clause.perm.map_or(base.mode, |perm| perm & 0o666),
                };
                access.set_owners(&probe).within(|| "cannot give files to that user or group").map(|()| access)
            };
            let access = if gave {
                secured().within(|| format!("--storage: `secure by` of {name}"))?
            } else {
                Access { mode: base.mode & (clause.perm.unwrap_or(0o666) | 0o600), ..base }
            };
            access.apply(&probe, access.mode, is_private).in_file(&staging.destination)?;
            this.table.admit(access);
            this.groups.push((name, access));
        }
        this.check_sort_keys(design, user)?;
        Ok(this)
    }

    /// Every group of a sorted table holds the sort key of each row.
    fn check_sort_keys(&self, design: &Design, user: u32) -> Result<()> {
        for &column in &design.sort {
            let holds_column = |group: &GroupPlan| group.columns.iter().any(|stored| stored.path[0] == column);
            let Some(home) = design.groups.iter().position(holds_column) else { continue };
            let (home, allowed) = self.groups[home];
            if let Some((open, _)) =
                self.groups.iter().find(|(_, access)| !access.readers().are_among(allowed.readers(), user))
            {
                return Err(Error::usage(format_args!(
                    "--sort-by `{}`: every group would hold it as its key, but not all who may read {open} may read {home}",
                    design.columns[column].name
                )));
            }
        }
        Ok(())
    }

    /// Gives everything below `root` its owners and mode, and syncs it.
    pub(super) fn seal(&self, root: &Path) -> Result<()> {
        self.groups.iter().try_for_each(|(name, access)| access.seal(&root.join(name), self.is_private))?;
        self.table.seal(root, self.is_private)
    }
}
