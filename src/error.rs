//! The one error type, and safe display of text that came from files or users.

use std::fmt::{self, Display, Write as _};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is. It decides the exit status and the errno.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options are wrong, or do not fit the source.
    Usage,
    /// The source is damaged, over a limit or in a format that is not supported. Trying again will not help.
    Data,
    /// The operating system reported a failure, which may pass.
    Io(io::ErrorKind),
    /// A source file is no longer the one that was opened.
    Changed,
    /// A bug in splitfs.
    Internal,
}

/// A failure, with a one-line message that names the file and the cause.
#[derive(Clone, Debug)]
pub struct Error(Arc<(ErrorKind, String)>);

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Arc::new((kind, message.to_string())))
    }

    #[cold]
    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    #[cold]
    pub(crate) fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// What sort of failure this is.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts `place` before the message.
    #[cold]
    pub(crate) fn within(&self, place: impl Display) -> Self {
        Self::new(self.kind(), format_args!("{place}: {}", self.0.1))
    }

    /// Puts `advice` after the message.
    #[cold]
    pub(crate) fn advise(&self, advice: impl Display) -> Self {
        Self::new(self.kind(), format_args!("{}; {advice}", self.0.1))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.0.1).fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error.io_error_kind().map_or(ErrorKind::Data, ErrorKind::Io), error)
    }
}

/// Says where an error happened.
pub(crate) trait Context<T> {
    fn within<P: Display>(self, place: impl FnOnce() -> P) -> Result<T>;
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    #[inline]
    fn within<P: Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| error.into().within(place()))
    }

    #[inline]
    fn in_file(self, path: &Path) -> Result<T> {
        self.within(|| path.display())
    }
}

/// Returns an [`ErrorKind::Data`] error unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::error::Error::data(format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Shows control characters as escapes, so that a name cannot forge a log line or drive a terminal.
pub(crate) struct Printable<T>(pub(crate) T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for c in self.0.to_string().chars() {
            if c.is_control() {
                write!(shown, "{}", c.escape_default())?;
            } else {
                shown.push(c);
            }
        }
        f.pad(&shown)
    }
}

/// The start of a value, in quotes, for a message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const SHOWN: usize = 60;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]);
    format!("`{text}{}`", if bytes.len() > SHOWN { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_stay_on_one_inert_line() {
        let error = Error::data("bad").within("a\nb\x1b[2J\u{9b}é");
        assert_eq!(error.to_string(), r"a\nb\u{1b}[2J\u{9b}é: bad");
    }
}
