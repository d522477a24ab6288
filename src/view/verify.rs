//! Reading everything in some sources, to find every fault that can be found.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::options::SourceOptions;
use super::{Options, Purpose, View};
use crate::engine::Engine;
use crate::error::{ErrorKind, Result};
use crate::source::{Fault, Listing, ReadOptions};
use crate::value::Discard;

type Report<'a> = &'a mut (dyn FnMut(Fault) + Send);

/// Reports each fault and goes on. Each source is checked by itself. Fails only if the options are wrong.
pub(crate) fn verify(
    engine: &Arc<Engine>,
    sources: &[PathBuf],
    options: &SourceOptions,
    report: Report<'_>,
) -> Result<()> {
    for path in sources {
        match verify_one(engine, path, options, report) {
            Err(error) if error.kind() != ErrorKind::Usage => report(Fault::new(path, error)),
            outcome => outcome?,
        }
    }
    Ok(())
}

fn verify_one(engine: &Arc<Engine>, path: &Path, options: &SourceOptions, report: Report<'_>) -> Result<()> {
    let (reading, mut is_sound) = (ReadOptions { is_thorough: true, ..options.reading()? }, true);
    let mut note = |fault| {
        is_sound = false;
        report(fault);
    };
    let source = Listing::of(engine, &[path], reading.kind)?.open_with(&reading, &mut |fault| {
        note(fault);
        Ok(())
    })?;
    Arc::clone(&source.table).verify(&mut note)?;
    // Only a view finds a value that does not fit `--schema`. It would find any other fault again.
    if is_sound && source.declared.is_some() {
        let view =
            View::of_source(source, &Options { source: options.clone(), ..Options::default() }, Purpose::Stream)?;
        for split in 0..view.split_count() {
            if let Err(error) = engine.ordered(view.pieces(split), |piece| piece.scan(&mut Discard), Ok) {
                report(Fault::new(path, error));
            }
        }
    }
    Ok(())
}
