//! A view's rows: which columns its table is asked for, and the stages that make the wanted ones of those.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::plan::Split;
use crate::scan::{Append, Constants, Entry, EntryKind, Expr, Reshape, Selection};
use crate::source::{Piece, Pieces, ScanRequest, Scanner, Source, Span};
use crate::value::{Column, Sink, Type};

/// What happens to rows after the scanner. Most views need nothing.
#[derive(Default)]
struct Stages {
    /// What each of the scanner's values is coerced to. Empty without `--schema`.
    declared: Vec<Option<Column>>,
    /// It chooses among those values and the partitions. Without it, the partitions are appended.
    selection: Option<Selection>,
    partitions: Vec<String>,
    /// How many columns the appended ones follow.
    named: usize,
}

impl Stages {
    fn are_none(&self) -> bool {
        self.declared.is_empty() && self.selection.is_none() && self.partitions.is_empty()
    }
}

pub(crate) struct RowPipeline {
    source: Arc<Source>,
    pub(crate) scanner: Arc<dyn Scanner>,
    /// What a row starts with.
    pub(crate) columns: Vec<Column>,
    /// What follows those. A row of text may have more fields after both; if it has no columns, they all come first.
    pub(crate) appended: Vec<Column>,
    stages: Arc<Stages>,
}

fn is_partition(entry: &Entry) -> bool {
    entry.kind == EntryKind::Partition
}

fn columns_of(entries: &[Entry]) -> Vec<Column> {
    entries.iter().map(|entry| entry.column.clone()).collect()
}

fn names_of(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

impl RowPipeline {
    /// `request` has the entries of `--columns`. Without any, rows get `partitions` after their own columns.
    pub(super) fn new(source: &Arc<Source>, mut request: ScanRequest, partitions: &[Column]) -> Result<Self> {
        let declared = source.declared.as_deref().filter(|_| !request.raw);
        if let Some(stored) = declared {
            request.types = vec![Type::String; stored.len()];
            for (column, at) in source.own_columns().iter().zip(stored) {
                request.types[*at] = column.ty.clone();
            }
        }
        let (own, appended) = match request.entries.take() {
            Some(mut entries) => {
                let own = entries.iter().rposition(|entry| !is_partition(entry)).map_or(entries.len(), |last| last + 1);
                let appended = columns_of(&entries.split_off(own));
                (Some(entries), appended)
            }
            None if declared.is_some_and(|stored| !stored.is_sorted()) => {
                (Some(Entry::all(source.own_columns())), partitions.to_vec())
            }
            None => (None, partitions.to_vec()),
        };
        let mut stages = Stages { partitions: names_of(&appended), ..Stages::default() };
        match own {
            Some(mut entries) if declared.is_some() || entries.iter().any(is_partition) => {
                entries.extend(
                    appended.into_iter().map(|column| Entry { kind: EntryKind::Partition, ..Entry::whole(0, column) }),
                );
                return Self::selecting(source, request, &entries);
            }
            None if declared.is_some() => stages.declared = source.own_columns().iter().cloned().map(Some).collect(),
            own => request.entries = own,
        }
        let scanner = Arc::clone(&source.table).scanner(&request)?;
        let mut columns = scanner.columns().to_vec();
        if let Some(stored) = &source.declared {
            // Raw rows keep their stored order, whatever that of `--schema`.
            columns = source.own_columns().to_vec();
            for (column, at) in source.own_columns().iter().zip(stored) {
                columns[*at] = column.clone();
            }
        }
        stages.named = columns.len();
        Ok(Self { source: Arc::clone(source), scanner, columns, appended, stages: Arc::new(stages) })
    }

    /// For `entries` that the table cannot select by itself.
    fn selecting(source: &Arc<Source>, mut request: ScanRequest, entries: &[Entry]) -> Result<Self> {
        let (mut stages, mut inputs, mut whole_columns) = (Stages::default(), Vec::new(), HashMap::new());
        let mut exprs = Vec::new();
        for entry in entries.iter().filter(|entry| !is_partition(entry)) {
            if source.declared.is_none() || entry.kind != EntryKind::Stored {
                exprs.push(Expr::Stored { slot: 0, column: inputs.len(), fields: Vec::new() });
                inputs.push(entry.clone());
                stages.declared.push(None);
                continue;
            }
            // Fields and keys are those of the declared type, so the whole column is coerced first.
            let (own, next) = (entry.path[0], inputs.len());
            let input = *whole_columns.entry(own).or_insert(next);
            if input == next {
                let at = source.stored_position(own);
                inputs.push(Entry::whole(at, source.properties.columns.get(at).unwrap_or(&entry.column).clone()));
                stages.declared.push(source.own_columns().get(own).cloned());
            }
            exprs.push(Expr::of_entry(entry, input));
        }
        if inputs.is_empty() {
            inputs.push(source.cheapest_entry());
        }
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| is_partition(entry)) {
            exprs.insert(
                at,
                Expr::Stored { slot: 0, column: inputs.len() + stages.partitions.len(), fields: Vec::new() },
            );
            stages.partitions.push(entry.column.name.clone());
        }
        stages.selection = Some(Selection::new(exprs, &[inputs.len() + stages.partitions.len()]));
        request.entries = Some(inputs);
        let scanner = Arc::clone(&source.table).scanner(&request)?;
        let (columns, stages) = (columns_of(entries), Arc::new(stages));
        Ok(Self { source: Arc::clone(source), scanner, columns, appended: Vec::new(), stages })
    }

    /// The values of the partitions, by segment. Empty if there are no stages.
    pub(super) fn constants(&self, split: &Split) -> Arc<[Constants]> {
        if self.stages.are_none() {
            return Arc::default();
        }
        let values =
            |segment| self.source.partitions.values(self.source.table.home(segment).folder, &self.stages.partitions);
        split.segments.iter().map(|segment| Constants::of_strings(&values(segment))).collect()
    }

    /// As [`Scanner::pieces`], but scanning them gives the view's rows.
    pub(super) fn pieces(&self, split: &Split, constants: Arc<[Constants]>, spans: Option<Vec<Span>>) -> Pieces {
        let pieces = Arc::clone(&self.scanner).pieces(split, spans);
        if self.stages.are_none() {
            return pieces;
        }
        let stages = Arc::clone(&self.stages);
        Box::new(pieces.map(move |piece| {
            Ok(Box::new(StagedPiece { piece: piece?, stages: Arc::clone(&stages), constants: Arc::clone(&constants) })
                as _)
        }))
    }
}

struct StagedPiece {
    piece: Box<dyn Piece>,
    stages: Arc<Stages>,
    /// The values of the partitions, by segment.
    constants: Arc<[Constants]>,
}

impl Piece for StagedPiece {
    fn span(&self) -> Span {
        self.piece.span()
    }

    fn scan(self: Box<Self>, next: &mut dyn Sink) -> Result<()> {
        let (Stages { declared, selection, partitions, named }, constants) = (&*self.stages, &*self.constants);
        if let Some(selection) = selection {
            return self.piece.scan(&mut Reshape { declared, selection: Some((selection, constants)), next });
        }
        let mut append;
        let next: &mut dyn Sink = if partitions.is_empty() {
            next
        } else {
            append = Append { constants, named: *named, next };
            &mut append
        };
        if declared.is_empty() {
            self.piece.scan(next)
        } else {
            self.piece.scan(&mut Reshape { declared, selection: None, next })
        }
    }
}
