//! The files that `PigStorage('-schema')` leaves beside a table's parts: `.pig_schema` and `.pig_header`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pig_schema;
use crate::error::{Context, Result, ensure};
use crate::io::file::SourceFile;
use crate::value::{Column, schema_text};

const HEADER: &str = ".pig_header";

#[derive(Default)]
pub(super) struct PigFiles {
    /// Those that have a bearing on the rows.
    pub(super) files: Vec<Arc<SourceFile>>,
    /// Empty if there is no schema.
    pub(super) columns: Vec<Column>,
    /// The schema does not record it, but the header has it between its names.
    pub(super) delimiter: Option<u8>,
}

impl PigFiles {
    /// Looks in each of `roots` that is a directory, and beside each that is a file.
    pub(super) fn find(roots: &[PathBuf], wants_delimiter: bool) -> Result<Self> {
        let (mut this, mut seen) = (Self::default(), HashSet::new());
        let mut header = None;
        for root in roots {
            let directory = if root.is_dir() { root } else { root.parent().unwrap_or(Path::new("/")) };
            if !seen.insert(directory) {
                continue;
            }
            if let Some(file) = stat_if_there(directory.join(pig_schema::NAME))? {
                this.add_schema(file)?;
            }
            if wants_delimiter && header.is_none() {
                header = stat_if_there(directory.join(HEADER))?;
            }
        }
        if let Some(file) = header {
            this.delimiter = header_delimiter(&file.read_description().in_file(file.path())?, &this.columns);
            this.files.extend(this.delimiter.map(|_| file));
        }
        Ok(this)
    }

    fn add_schema(&mut self, file: Arc<SourceFile>) -> Result<()> {
        let columns = file.read_description().and_then(|json| pig_schema::parse(&json)).in_file(file.path())?;
        if let Some(first) = self.files.first() {
            ensure!(
                columns == self.columns,
                "{} has {}, but {} has {}",
                file.path().display(),
                schema_text(&columns),
                first.path().display(),
                schema_text(&self.columns)
            );
        }
        self.files.push(file);
        self.columns = columns;
        Ok(())
    }
}

fn stat_if_there(path: PathBuf) -> Result<Option<Arc<SourceFile>>> {
    path.symlink_metadata().is_ok().then(|| SourceFile::stat(path)).transpose()
}

/// The byte after the first name or, where the names are not known, the one byte that no name of Pig's can hold.
fn header_delimiter(header: &[u8], columns: &[Column]) -> Option<u8> {
    let line = header.strip_suffix(b"\n").unwrap_or(header);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if let [first, second, ..] = columns
        && let Some([delimiter, rest @ ..]) = line.strip_prefix(first.name.as_bytes())
        && rest.starts_with(second.name.as_bytes())
    {
        return Some(*delimiter);
    }
    let mut others = line.iter().filter(|byte| !byte.is_ascii_alphanumeric() && !b"_:$".contains(byte));
    let delimiter = *others.next()?;
    (columns.len() != 1 && !b"\r\n".contains(&delimiter) && others.all(|byte| *byte == delimiter)).then_some(delimiter)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parse_schema;

    #[test]
    fn the_delimiter_stands_between_the_names() {
        let columns = parse_schema("a:int,b:int").unwrap();
        assert_eq!(header_delimiter(b"a:b\n", &columns), Some(b':'));
        assert_eq!(header_delimiter(b"t::a|$1|c_2\r\n", &[]), Some(b'|'));
        assert_eq!([b"only\n".as_slice(), b"a,b;c\n", b""].map(|line| header_delimiter(line, &[])), [None; 3]);
    }
}
