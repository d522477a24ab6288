//! Where messages go: standard error, until a daemon lets go of it; then syslog, or a file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::error::{Context, Error, Printable, Result};
use crate::sys::syslog;

pub(super) enum Destination {
    Stderr,
    Syslog,
    File(File),
}

static DESTINATION: Mutex<Destination> = Mutex::new(Destination::Stderr);

pub(super) fn open_file(path: &Path) -> Result<File> {
    // Messages can quote the data.
    File::options().create(true).append(true).mode(0o600).open(path).in_file(path)
}

impl Destination {
    pub(super) fn choose(self) {
        if matches!(self, Self::Syslog) {
            syslog::open();
        }
        *DESTINATION.lock() = self;
    }
}

/// A message that cannot be written has nowhere else to go.
fn write(level: Level, message: impl std::fmt::Display) {
    let message = Printable(message).to_string();
    match &mut *DESTINATION.lock() {
        Destination::Stderr => {
            let label = if level == Level::Warn { "warning: " } else { "" };
            io::stderr().write_all(format!("splitfs: {label}{message}\n").as_bytes()).ok();
        }
        Destination::File(file) => {
            file.write_all(format!("{:.3} {level} {message}\n", jiff::Timestamp::now()).as_bytes()).ok();
        }
        Destination::Syslog => syslog::write(level, &message),
    }
}

struct Logger(env_filter::Filter);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.0.enabled(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if self.0.matches(record) {
            write(record.level(), record.args());
        }
    }

    fn flush(&self) {}
}

pub(super) fn start(verbosity: u8) {
    let [own, others] = match verbosity {
        0 => [LevelFilter::Warn, LevelFilter::Error],
        1 => [LevelFilter::Info, LevelFilter::Warn],
        _ => [LevelFilter::Debug; 2],
    };
    let mut builder = env_filter::Builder::new();
    if !std::env::var("RUST_LOG").is_ok_and(|filters| !filters.is_empty() && builder.try_parse(&filters).is_ok()) {
        builder.filter_level(others).filter_module("splitfs", own);
    }
    let filter = builder.build();
    log::set_max_level(filter.filter());
    log::set_boxed_logger(Box::new(Logger(filter))).ok();
    std::panic::set_hook(Box::new(|panic| write(Level::Error, panic)));
}

/// Says why the command failed, whatever the log level.
pub(super) fn report(error: &Error) {
    write(Level::Error, error);
}
