//! Finding the files of some paths, and what kind they are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::text::FileStart;
use super::{Kind, OnFault, Partitions, ReadOptions, Source, partitions, tfile, yarn, zebra};
use crate::engine::Engine;
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::TFile;
use crate::io::file::{self, SourceFile};
use crate::io::walk;

/// Sources of one kind.
pub(crate) struct Listing {
    pub(crate) engine: Arc<Engine>,
    /// Absolute.
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) kind: Kind,
    /// For a kind whose tables are directories.
    pub(super) tables: Vec<PathBuf>,
    /// For any other.
    pub(super) files: Vec<FileStart>,
    /// What was passed over below each root because of its name.
    pub(super) hidden: Vec<(PathBuf, Vec<PathBuf>)>,
}

/// The kind found so far, and the first path that showed it.
#[derive(Default)]
struct Agreement(Option<(Kind, PathBuf)>);

impl Agreement {
    fn add(&mut self, kind: Kind, path: &Path) -> Result<()> {
        let (known, other) = self.0.get_or_insert_with(|| (kind, path.to_owned()));
        ensure!(
            *known == kind,
            "{} is {}, but {} is {}; sources must all be of one kind",
            other.display(),
            known.description,
            path.display(),
            kind.description
        );
        Ok(())
    }
}

/// Whether a directory with these `names` is a table. Fails for one whose files must not be read as they are.
fn is_table(root: &Path, directory: &Path, names: &[OsString]) -> Result<bool> {
    if partitions::lies_in_one(root, directory) && zebra::is_table(directory) {
        return Ok(true);
    }
    let is_archive = directory.extension().is_some_and(|it| it == "har") && names.iter().any(|name| name == "_index");
    ensure!(!is_archive, "{}: this is a Hadoop archive; unpack it with `hadoop fs -cp har://...`", directory.display());
    zebra::refuse_pieces(directory, names).map(|()| false)
}

fn kind_of(start: &FileStart) -> Result<Kind> {
    for kind in Kind::ALL {
        if (kind.recognises)(start)? {
            return Ok(*kind);
        }
    }
    Ok(Kind::TEXT)
}

/// The files below `root` that count, each with its kind.
fn detect(root: &Path, files: Vec<FileStart>) -> Result<Vec<(Kind, FileStart)>> {
    let mut found = files.into_iter().map(|start| Ok((kind_of(&start)?, start))).collect::<Result<Vec<_>>>()?;
    if found.iter().any(|(kind, _)| *kind == Kind::YARN) {
        found.retain(|(_, start)| !yarn::is_unfinished(&start.file) || start.file.path() == root);
        for (kind, start) in &mut found {
            // A node's file that is cut short cannot say what it is. Opening it will say what is wrong with it.
            if *kind == Kind::TFILE && TFile::open(&start.file).is_err() {
                *kind = Kind::YARN;
            }
        }
    }
    Ok(found)
}

fn refuse_zebra_parts(root: &Path, found: &[(Kind, FileStart)]) -> Result<()> {
    let is_nested = |file: &SourceFile| file.path() != root && file.path().parent() != Some(root);
    let mut nested = found.iter().filter(|(kind, start)| *kind == Kind::TFILE && is_nested(&start.file));
    ensure!(
        nested.find_map(|(_, start)| tfile::holds_tuples(&start.file)) != Some(true),
        "{}: this looks like a Zebra table that was copied without its dot files (.btschema, .schema and .meta); \
         copy it with `cp -a`, or use --kind tfile for its bare records",
        root.display()
    );
    Ok(())
}

impl Listing {
    pub(crate) fn of(engine: &Arc<Engine>, paths: &[impl AsRef<Path>], given: Option<Kind>) -> Result<Self> {
        if paths.is_empty() {
            return Err(Error::usage("no source is given"));
        }
        let roots = paths.iter().map(|path| file::absolute(path.as_ref())).collect::<Result<Vec<_>>>()?;
        let (engine, mut agreement) = (Arc::clone(engine), Agreement::default());
        let mut this = Self {
            engine,
            roots: Vec::new(),
            kind: Kind::TEXT,
            tables: Vec::new(),
            files: Vec::new(),
            hidden: Vec::new(),
        };
        for root in &roots {
            match given {
                None => this.add_detected(root, &mut agreement)?,
                Some(kind) => this.add_as(kind, root)?,
            }
        }
        let kind = given.or(agreement.0.map(|(kind, _)| kind)).unwrap_or(Kind::TEXT);
        Ok(Self { roots, kind, ..this })
    }

    fn add_detected(&mut self, root: &Path, agreement: &mut Agreement) -> Result<()> {
        if zebra::is_table(root) {
            self.tables.push(root.to_owned());
            return agreement.add(Kind::ZEBRA, root);
        }
        let walk = walk::walk(&self.engine, root, |directory, names| is_table(root, directory, names))?;
        let found = detect(root, walk.files.into_iter().map(FileStart::read).collect::<Result<_>>()?)?;
        walk.tables.iter().try_for_each(|table| agreement.add(Kind::ZEBRA, table))?;
        found.iter().try_for_each(|(kind, start)| agreement.add(*kind, start.file.path()))?;
        refuse_zebra_parts(root, &found)?;
        self.tables.extend(walk.tables);
        self.files.extend(found.into_iter().map(|(_, start)| start));
        self.hidden.push((root.to_owned(), walk.hidden));
        Ok(())
    }

    fn add_as(&mut self, kind: Kind, root: &Path) -> Result<()> {
        if kind == Kind::ZEBRA {
            let is_table = |directory: &Path, _: &[OsString]| Ok(zebra::is_table(directory));
            let tables = walk::walk(&self.engine, root, is_table)?.tables;
            if tables.is_empty() || !tables.iter().all(|table| partitions::lies_in_one(root, table)) {
                self.tables.push(root.to_owned());
            } else {
                self.tables.extend(tables);
            }
            return Ok(());
        }
        let walk = walk::walk(&self.engine, root, |_, _| Ok(false))?;
        for file in walk.files.into_iter().filter(|file| kind != Kind::YARN || !yarn::is_unfinished(file)) {
            self.files.push(FileStart::read(file)?);
        }
        self.hidden.push((root.to_owned(), walk.hidden));
        Ok(())
    }

    pub(crate) fn partitions(&self, options: &ReadOptions) -> Result<Partitions> {
        if options.ignores_partitions {
            return Ok(Partitions::default());
        }
        let folders = self.files.iter().filter_map(|start| start.file.path().parent());
        Partitions::find(&self.roots, self.tables.iter().map(PathBuf::as_path).chain(folders))
    }

    pub(crate) fn open(self, options: &ReadOptions) -> Result<Arc<Source>> {
        self.open_with(options, &mut |fault| Err(fault.error))
    }

    pub(crate) fn open_with(self, options: &ReadOptions, on_fault: OnFault<'_>) -> Result<Arc<Source>> {
        if let Some(option) = options.text_option.filter(|_| self.kind != Kind::TEXT) {
            let cause = format!("--{option} is for text, and this is {}", self.kind.description);
            return Err(Error::usage(cause)).in_file(&self.roots[0]);
        }
        let (table, partitions) = ((self.kind.open)(&self, options, on_fault)?, self.partitions(options)?);
        Source::new(&self.engine, self.roots, self.kind, table, partitions, options.schema.clone())
    }
}
