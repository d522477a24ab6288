//! The `splitfs` command.

#[global_allocator]
static ALLOCATOR: splitfs::cli::Allocator = splitfs::cli::Allocator;

fn main() -> std::process::ExitCode {
    splitfs::cli::main(std::env::args_os())
}
