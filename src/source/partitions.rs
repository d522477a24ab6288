//! Hive's partitions: a folder `NAME=VALUE` below a source is a column of all the rows in it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::io::file::JsonPath;
use crate::io::walk::partition_of;
use crate::limits;

const NULL: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

/// A folder's path has its values, so nothing is kept for each file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "SavedPartitions", into = "SavedPartitions")]
pub(crate) struct Partitions {
    /// In the order in which they first appear.
    pub(crate) names: Vec<String>,
    roots: HashSet<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct SavedPartitions {
    names: Vec<String>,
    roots: Vec<JsonPath>,
}

impl From<SavedPartitions> for Partitions {
    fn from(saved: SavedPartitions) -> Self {
        Self { names: saved.names, roots: saved.roots.iter().map(JsonPath::to_path).collect() }
    }
}

impl From<Partitions> for SavedPartitions {
    fn from(partitions: Partitions) -> Self {
        let mut roots: Vec<_> = partitions.roots.into_iter().collect();
        roots.sort();
        Self { names: partitions.names, roots: roots.iter().map(JsonPath::new).collect() }
    }
}

/// Whether `folder` is a partition below `root`, or is inside one.
pub(super) fn lies_in_one(root: &Path, folder: &Path) -> bool {
    folder.strip_prefix(root).is_ok_and(|below| below.iter().any(|name| partition_of(name).is_some()))
}

impl Partitions {
    /// `folders` hold the files, or are the tables, that were found at or below `roots`.
    pub(super) fn find<'a>(roots: &[PathBuf], folders: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut this = Self { names: Vec::new(), roots: roots.iter().cloned().collect() };
        let (mut seen, mut last) = (HashSet::new(), None);
        for folder in folders {
            if last.replace(folder) == Some(folder) {
                continue;
            }
            let pairs = this.pairs(folder);
            for (name, value) in &pairs {
                let agrees = pairs.iter().all(|other| other.0 != *name || other.1 == *value);
                ensure!(agrees, "{}: its path gives `{name}` two values; use --no-partitions", folder.display());
                if seen.insert(name.clone()) {
                    this.names.push(name.clone());
                }
            }
            let (shown, limit) = (folder.display(), limits::PARTITION_COLUMNS);
            ensure!(
                seen.len() <= limit,
                "{shown}: it is over the limit of {limit} partition columns; use --no-partitions"
            );
        }
        Ok(this)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The outermost, if one source is inside another.
    fn root_of<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        folder.ancestors().filter(|above| self.roots.contains(*above)).last()
    }

    fn pairs(&self, folder: &Path) -> Vec<(String, Option<Vec<u8>>)> {
        let below = self.root_of(folder).and_then(|root| folder.strip_prefix(root).ok());
        let decode = |(name, value): (&[u8], &[u8])| {
            let name = percent_decode(name).decode_utf8_lossy().into_owned();
            (name, (value != NULL).then(|| percent_decode(value).collect()))
        };
        below.into_iter().flatten().filter_map(partition_of).map(decode).collect()
    }

    /// What the rows in `folder` have for each of `names`. `None` is null.
    pub(crate) fn values(&self, folder: &Path, names: &[String]) -> Vec<Option<Vec<u8>>> {
        let pairs = self.pairs(folder);
        names.iter().map(|name| pairs.iter().find(|pair| pair.0 == *name)?.1.clone()).collect()
    }

    /// The same columns, with no more than `folders` need.
    pub(crate) fn narrowed<'a>(&self, folders: impl Iterator<Item = &'a Path>) -> Self {
        if self.is_empty() {
            return Self::default();
        }
        let roots = folders.filter_map(|folder| self.root_of(folder)).map(Path::to_owned).collect();
        Self { names: self.names.clone(), roots }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_below_a_source_count() {
        let folders = ["/x=0/t/a=1/plain/b%3D=%C3%A9=%zz+", "/x=0/t/a=__HIVE_DEFAULT_PARTITION__/b%3D=", "/x=0/t/=3"];
        let found = Partitions::find(&["/x=0/t".into()], folders.iter().map(Path::new)).unwrap();
        assert_eq!(found.names, ["a", "b="]);
        let values = folders.map(|folder| found.values(Path::new(folder), &found.names));
        assert_eq!(values, [[Some("1".into()), Some("é=%zz+".into())], [None, Some(Vec::new())], [None, None]]);
    }

    #[test]
    fn a_name_has_one_value() {
        let find = |folder| Partitions::find(&["/t".into()], [Path::new(folder)].into_iter());
        assert!(find("/t/a=1/a=1").is_ok());
        assert!(find("/t/a=1/a=2").unwrap_err().to_string().contains("gives `a` two values"));
    }
}
