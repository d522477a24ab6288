//! The `splitfs` command.

fn main() -> std::process::ExitCode {
    splitfs::cli::main(std::env::args_os())
}
