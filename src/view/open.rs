//! Finding out what some paths are, and opening them. This is the one place that knows every kind of source.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::options::{Kind, Options, SourceOptions};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::{MAGIC, Records, TFile, ValueCursor};
use crate::io::file::{self, SourceFile};
use crate::plan::Segment;
use crate::source::records::{self, Union};
use crate::source::text::{self, FileStart, Input, Recognition, Text};
use crate::source::yarn::{self, Yarn};
use crate::source::{Fault, OnFault, Table, tfile, zebra};
use crate::value::datum;

/// Sources of one kind, with their files.
pub(crate) struct Listing {
    /// Absolute.
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) kind: Kind,
    /// Every file, unless the sources are Zebra tables.
    heads: Vec<FileStart>,
    /// What was passed over below each root because of its name.
    hidden: Vec<(PathBuf, Vec<PathBuf>)>,
}

/// The kind found so far, and the first path that showed it.
type Witness = Option<(Kind, PathBuf)>;

impl Kind {
    fn described(self) -> &'static str {
        match self {
            Self::Zebra => "a Zebra table",
            Self::Yarn => "YARN logs",
            Self::Tfile => "a TFile",
            Self::Text => "text",
        }
    }
}

fn refuse_directory(directory: &Path, names: &[OsString]) -> Result<()> {
    let is_archive = directory.extension().is_some_and(|it| it == "har") && names.iter().any(|name| name == "_index");
    ensure!(!is_archive, "{}: this is a Hadoop archive; unpack it with `hadoop fs -cp har://...`", directory.display());
    zebra::refuse_pieces(directory, names)
}

/// For a source that has no rows: fails if that is because its data is under names that are skipped.
fn refuse_hidden_data(root: &Path, hidden: &[PathBuf]) -> Result<()> {
    let Some(data) = file::first_hidden_data(hidden) else { return Ok(()) };
    Err(Error::data(format_args!(
        "it has no rows, but {} is skipped, as Hadoop skips every name that starts with `_` or `.`; name such files \
         themselves, or rename them",
        data.display()
    )))
    .in_file(root)
}

fn kind_of(head: &FileStart) -> Result<Kind> {
    if head.bytes.starts_with(&MAGIC) {
        return Ok(if TFile::open(&head.file).is_ok_and(|tfile| yarn::is_node_file(&tfile)) {
            Kind::Yarn
        } else {
            Kind::Tfile
        });
    }
    head.refuse_binary()?;
    if !head.is_compressed()? {
        yarn::refuse_ifile(&head.file, &head.bytes[..head.bytes.len().min(32)], || head.tail())?;
    }
    Ok(Kind::Text)
}

/// Whether a TFile's first value is a Pig tuple, as in a Zebra part.
fn holds_tuples(file: &Arc<SourceFile>) -> Option<bool> {
    let index = TFile::open(file).ok()?.index;
    let mut records =
        Records::new(index.codec.decoder(file, index.blocks.first()?.stored.clone()), ValueCursor::default());
    let mut start = Buffer::default();
    records.next_key().ok()?;
    records.value(3, Some(&mut start)).ok()?;
    Some(*start == [datum::TUPLE, 0, 0])
}

/// The kind of the files below `root`, and those of them that count.
fn detect(root: &Path, heads: Vec<FileStart>) -> Result<(Witness, Vec<FileStart>)> {
    let mut found = heads.into_iter().map(|head| Ok((kind_of(&head)?, head))).collect::<Result<Vec<_>>>()?;
    if found.iter().any(|(kind, _)| *kind == Kind::Yarn) {
        found.retain(|(_, head)| !yarn::is_unfinished(&head.file) || head.file.path() == root);
        // A node's file that is cut short cannot say what it is. Opening it will say what is wrong with it.
        for (kind, _) in
            found.iter_mut().filter(|(kind, head)| *kind == Kind::Tfile && TFile::open(&head.file).is_err())
        {
            *kind = Kind::Yarn;
        }
    }
    let mut first = None;
    for (kind, head) in &found {
        agree(&mut first, *kind, head.file.path())?;
    }
    let mut nested = found.iter().filter(|(kind, head)| {
        *kind == Kind::Tfile && head.file.path() != root && head.file.path().parent() != Some(root)
    });
    ensure!(
        nested.find_map(|(_, head)| holds_tuples(&head.file)) != Some(true),
        "{}: this looks like a Zebra table that was copied without its dot files (.btschema, .schema and .meta); \
         copy it with `cp -a`, or use --kind tfile for its bare records",
        root.display()
    );
    Ok((first, found.into_iter().map(|(_, head)| head).collect()))
}

fn agree(first: &mut Witness, kind: Kind, path: &Path) -> Result<()> {
    let (known, other) = first.get_or_insert_with(|| (kind, path.to_owned()));
    ensure!(
        *known == kind,
        "{} is {}, but {} is {}; sources must all be of one kind",
        other.display(),
        known.described(),
        path.display(),
        kind.described()
    );
    Ok(())
}

impl Listing {
    pub(crate) fn of(paths: &[impl AsRef<Path>], given: Option<Kind>) -> Result<Self> {
        if paths.is_empty() {
            return Err(Error::usage("no source is given"));
        }
        let roots = paths.iter().map(|path| file::absolute(path.as_ref())).collect::<Result<Vec<_>>>()?;
        let (mut first, mut heads, mut hidden) = (given.map(|kind| (kind, PathBuf::new())), Vec::new(), Vec::new());
        for root in &roots {
            if given.map_or_else(|| zebra::is_table(root), |kind| kind == Kind::Zebra) {
                agree(&mut first, Kind::Zebra, root)?;
                continue;
            }
            let walk = file::walk(
                root,
                |directory, names| if given.is_some() { Ok(()) } else { refuse_directory(directory, names) },
            )?;
            hidden.push((root.clone(), walk.hidden));
            let found = walk.files.into_iter().map(FileStart::read).collect::<Result<Vec<_>>>()?;
            let (kind, found) = if given.is_some() { (None, found) } else { detect(root, found)? };
            kind.map_or(Ok(()), |(kind, path)| agree(&mut first, kind, &path))?;
            heads
                .extend(found.into_iter().filter(|head| given != Some(Kind::Yarn) || !yarn::is_unfinished(&head.file)));
        }
        Ok(Self { roots, kind: first.map_or(Kind::Text, |(kind, _)| kind), heads, hidden })
    }

    /// Opens the files as text, whatever their kind. A `suffix` stands in for those of their names.
    pub(crate) fn open_text(self, options: &SourceOptions, suffix: Option<&'static str>) -> Result<Text> {
        let (mut inputs, recognition) = (Vec::new(), options.recognition());
        for (number, head) in (0..).zip(&self.heads) {
            if recognition == Recognition::ByContents && self.skips_manifest(head)? {
                continue;
            }
            let mut input = Input::new(head, recognition)?;
            input.suffix = suffix.unwrap_or(input.suffix);
            inputs.push((number, input));
        }
        let text = Text::open(&self.roots, inputs, options.text()?)?;
        for (root, hidden) in &self.hidden {
            if hidden.iter().any(|path| !file::is_marker(path)) && !text.has_rows_in(root) {
                refuse_hidden_data(root, hidden)?;
            }
        }
        Ok(text)
    }

    /// A manifest is passed over where that is sure to lose no rows, and is otherwise refused.
    fn skips_manifest(&self, head: &FileStart) -> Result<bool> {
        let path = head.file.path();
        if head.is_manifest() && self.heads.len() > 1 && !self.roots.iter().any(|root| root == path) {
            return Ok(true);
        }
        ensure!(
            !head.is_manifest() && !head.may_be_manifest(),
            "{}: this is an exporter's manifest, not rows; name only the files that it lists, or use --kind text",
            path.display()
        );
        Ok(false)
    }

    pub(crate) fn open(self, options: &SourceOptions) -> Result<Arc<dyn Table>> {
        self.open_with(options, false, &mut |fault| Err(fault.error))
    }

    /// `thorough` also checks what reading does not need.
    pub(crate) fn open_with(
        self,
        options: &SourceOptions,
        thorough: bool,
        on_fault: OnFault<'_>,
    ) -> Result<Arc<dyn Table>> {
        if let Some(option) = options.text_option().filter(|_| self.kind != Kind::Text) {
            return Err(Error::usage(format_args!("{option} is for text, and this is {}", self.kind.described())))
                .in_file(&self.roots[0]);
        }
        let files: Vec<_> = self.heads.iter().map(|head| Arc::clone(&head.file)).collect();
        let mut tables = Vec::new();
        Ok(match self.kind {
            Kind::Text => Arc::new(self.open_text(options, None)?),
            Kind::Yarn => Arc::new(Yarn::open(&files, on_fault)?),
            Kind::Zebra => {
                for root in &self.roots {
                    let table = zebra::open(root, on_fault)?;
                    if thorough {
                        zebra::verify_descriptions(&table, on_fault)?;
                    }
                    tables.push(table);
                }
                Union::new(zebra::KIND, tables)?
            }
            Kind::Tfile => {
                for file in &files {
                    tfile::open(file)
                        .map(|table| tables.push(table))
                        .or_else(|error| on_fault(Fault::new(file.path(), error)))?;
                }
                Union::new(tfile::KIND, tables)?
            }
        })
    }
}

/// The source that [`Table::descriptor`] described.
pub(super) fn restore(
    kind: Kind,
    descriptor: serde_json::Value,
    segments: &[Segment],
    Options { source, rows, .. }: &Options,
) -> Result<Arc<dyn Table>> {
    Ok(match kind {
        Kind::Zebra => records::restore(zebra::KIND, descriptor, segments, zebra::reopen)?,
        Kind::Tfile => records::restore(tfile::KIND, descriptor, segments, tfile::reopen)?,
        Kind::Text => Arc::new(text::restore(descriptor, segments, source.text()?, source.recognition(), rows.header)?),
        Kind::Yarn => Arc::new(Yarn::restore(descriptor, segments)?),
    })
}
