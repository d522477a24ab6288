//! The files that `PigStorage('-schema')` leaves beside a table's parts: `.pig_schema` and `.pig_header`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pig_schema;
use crate::engine::Engine;
use crate::error::{Context, Error, Result};
use crate::io::file::SourceFile;
use crate::source::partitions;
use crate::value::coerce::is_unnamed;
use crate::value::{Column, schema_text};

const HEADER: &str = ".pig_header";

#[derive(Default)]
pub(super) struct PigFiles {
    /// Those that have a bearing on all the rows.
    pub(super) files: Vec<Arc<SourceFile>>,
    /// The table's, with any that only some partitions have. Empty if there is no schema.
    pub(super) columns: Vec<Column>,
    /// The schema does not record it, but the header has it between its names.
    pub(super) delimiter: Option<u8>,
    /// The schemas inside partitions.
    pub(super) partitions: Vec<Schema>,
    /// For each of the table's files, which of those it follows.
    pub(super) followed: Vec<Option<usize>>,
    /// That of the sources themselves.
    pub(super) outer: Option<Schema>,
}

pub(super) struct Schema {
    pub(super) file: Arc<SourceFile>,
    pub(super) columns: Vec<Column>,
}

impl Schema {
    fn find_in(engine: &Arc<Engine>, directory: &Path) -> Result<Option<Self>> {
        let Some(file) = stat_if_there(engine, directory.join(pig_schema::NAME))? else { return Ok(None) };
        let columns = file.read_description().and_then(|json| pig_schema::parse(&json)).in_file(file.path())?;
        Ok(Some(Self { file, columns }))
    }

    fn disagreement(&self, other: &Self) -> Error {
        let (ours, theirs) = (schema_text(&self.columns), schema_text(&other.columns));
        Error::data(format_args!(
            "{} has {ours}, but {} has {theirs}",
            self.file.path().display(),
            other.file.path().display()
        ))
    }
}

impl PigFiles {
    /// Looks in each of `roots` that is a directory, beside each that is a file, and in the partitions of `paths`.
    pub(super) fn find(
        engine: &Arc<Engine>,
        roots: &[PathBuf],
        paths: &[&Path],
        wants_delimiter: bool,
    ) -> Result<Self> {
        let (mut this, mut directories, mut seen) = (Self::default(), Vec::new(), HashSet::new());
        for root in roots {
            let directory = if root.is_dir() { root } else { root.parent().unwrap_or(Path::new("/")) };
            if seen.insert(directory) {
                directories.push(directory.to_owned());
                Schema::find_in(engine, directory)?.map_or(Ok(()), |schema| this.add_outer(schema))?;
            }
        }
        this.find_in_partitions(engine, roots, paths)?;
        this.unite_columns()?;
        directories.extend(this.partitions.first().and_then(|first| first.file.path().parent()).map(Path::to_owned));
        for directory in directories.iter().filter(|_| wants_delimiter) {
            if let Some(file) = stat_if_there(engine, directory.join(HEADER))? {
                this.delimiter = header_delimiter(&file.read_description().in_file(file.path())?, &this.columns);
                this.files.extend(this.delimiter.map(|_| file));
                break;
            }
        }
        Ok(this)
    }

    fn add_outer(&mut self, schema: Schema) -> Result<()> {
        self.files.push(Arc::clone(&schema.file));
        match &self.outer {
            Some(first) if first.columns != schema.columns => return Err(schema.disagreement(first)),
            Some(_) => {}
            None => self.outer = Some(schema),
        }
        Ok(())
    }

    /// A file follows the nearest schema above it.
    fn find_in_partitions(&mut self, engine: &Arc<Engine>, roots: &[PathBuf], paths: &[&Path]) -> Result<()> {
        let roots: HashSet<&Path> = roots.iter().map(PathBuf::as_path).collect();
        let mut known: HashMap<&Path, Option<usize>> = HashMap::new();
        for path in paths {
            let (root, mut followed) = (path.ancestors().find(|above| roots.contains(above)).unwrap_or(path), None);
            for folder in path.ancestors().skip(1).take_while(|folder| partitions::lies_in_one(root, folder)) {
                if !known.contains_key(folder) {
                    let schema = Schema::find_in(engine, folder)?;
                    known.insert(folder, schema.is_some().then_some(self.partitions.len()));
                    self.partitions.extend(schema);
                }
                followed = known[folder];
                if followed.is_some() {
                    break;
                }
            }
            self.followed.push(followed);
        }
        Ok(())
    }

    /// Columns are matched by name, unless all the schemas are the same.
    fn unite_columns(&mut self) -> Result<()> {
        let mut schemas = self.outer.iter().chain(&self.partitions);
        let Some(first) = schemas.next() else { return Ok(()) };
        let mut columns = first.columns.clone();
        let mut named: HashMap<&str, _> = first.columns.iter().map(|column| (&*column.name, (column, first))).collect();
        for schema in schemas.filter(|schema| schema.columns != first.columns) {
            if !has_distinct_names(&schema.columns) || !has_distinct_names(&first.columns) {
                return Err(schema.disagreement(first));
            }
            for column in &schema.columns {
                match named.insert(&column.name, (column, schema)) {
                    None => columns.push(column.clone()),
                    Some((known, other)) if known != column => return Err(schema.disagreement(other)),
                    Some(_) => {}
                }
            }
        }
        self.columns = columns;
        Ok(())
    }
}

fn has_distinct_names(columns: &[Column]) -> bool {
    let names: HashSet<_> = columns.iter().map(|column| &column.name).filter(|name| !is_unnamed(name)).collect();
    names.len() == columns.len()
}

fn stat_if_there(engine: &Arc<Engine>, path: PathBuf) -> Result<Option<Arc<SourceFile>>> {
    path.symlink_metadata().is_ok().then(|| SourceFile::stat(engine, path)).transpose()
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
