//! Reading everything in some sources, to find every fault that can be found.

use std::path::PathBuf;

use crate::error::{ErrorKind, Result};
use crate::source::Fault;
use crate::view::open::Listing;
use crate::view::options::SourceOptions;

/// Reports each fault and goes on. Each source is checked by itself. Fails only if the options are wrong.
pub(crate) fn verify(
    sources: &[PathBuf],
    options: &SourceOptions,
    report: &mut (dyn FnMut(Fault) + Send),
) -> Result<()> {
    for path in sources {
        let mut check = || {
            let source = Listing::of(&[path], options.kind)?.open_with(options, true, &mut |fault| {
                report(fault);
                Ok(())
            })?;
            source.verify(report)
        };
        match check() {
            Err(error) if error.kind() != ErrorKind::Usage => report(Fault::new(path, error)),
            outcome => outcome?,
        }
    }
    Ok(())
}
