//! Adds up a column of integers through the library, with a thread for each split.
//!
//!     cargo run --release --example sum -- demo/weblog size

use splitfs::{Options, Value, View};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [table, column] = arguments.as_slice() else { return Err("usage: sum TABLE COLUMN".into()) };
    let cores = std::thread::available_parallelism()?.to_string();
    let view = View::open(&[table], &Options::parse(["--columns", column, "--splits", &cores])?)?;

    let sum_of = |split| {
        let mut sum = 0;
        let add = |row: &[Value<'_>]| match row[0] {
            Value::Int(n) => sum += i128::from(n),
            Value::Long(n) => sum += i128::from(n),
            _ => {}
        };
        view.scan(split, add).map(|()| sum)
    };
    let total = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..view.split_count()).map(|split| scope.spawn(move || sum_of(split))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no thread panics")).sum::<splitfs::Result<i128>>()
    })?;
    println!("{total}");
    Ok(())
}
