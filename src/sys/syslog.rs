//! The system's log.

use std::ffi::CString;

use log::Level;

pub(crate) fn open() {
    // SAFETY: the name is a static string that ends in NUL.
    unsafe { libc::openlog(c"splitfs".as_ptr(), libc::LOG_PID, libc::LOG_DAEMON) };
}

pub(crate) fn write(level: Level, message: &str) {
    let priority = match level {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    };
    let message = CString::new(message).unwrap_or_default();
    // SAFETY: the format takes one string, and both end in NUL.
    unsafe { libc::syslog(priority, c"%s".as_ptr(), message.as_ptr()) };
}
