//! Which of a source's columns each column of a `--schema` stands for.

use std::collections::{HashMap, HashSet};

use crate::error::{Error, Result, excerpt};
use crate::value::{Column, Type};

pub(crate) fn is_unnamed(name: &str) -> bool {
    name.is_empty() || name.strip_prefix('$').is_some_and(|number| number.parse::<usize>().is_ok())
}

/// Fails if taking `own` by position would put a value under the name of another, at any depth.
fn refuse_shift<'a>(pairs: impl Iterator<Item = (&'a Column, &'a Column)> + Clone) -> Result<()> {
    let plain = |column: &Column| {
        let words = column.name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_").to_lowercase()
    };
    let names: HashSet<_> =
        pairs.clone().filter(|(_, own)| !is_unnamed(&own.name)).map(|(_, own)| plain(own)).collect();
    for (ours, theirs) in pairs {
        if plain(ours) != plain(theirs) && names.contains(&plain(ours)) {
            return Err(Error::usage(format_args!(
                "--schema has `{}` where the source has `{}`, and the source has it elsewhere; use exactly the \
                 source's names, or its order",
                ours.name, theirs.name
            )));
        }
        let mut types = (&ours.ty, &theirs.ty);
        while let (Type::Map(ours), Type::Map(theirs)) = types {
            types = (ours, theirs);
        }
        if let (Type::Record(ours), Type::Record(theirs))
        | (Type::Collection { fields: ours, .. }, Type::Collection { fields: theirs, .. }) = types
        {
            refuse_shift(ours.iter().zip(theirs))?;
        }
    }
    Ok(())
}

/// For each of `columns`, which of the source's `own` it takes: by name if the names are the same, else by position.
/// `advice` is for when their numbers differ.
pub(crate) fn match_up(columns: &[Column], own: &[Column], advice: &str) -> Result<Vec<usize>> {
    if columns.len() != own.len() {
        let names: Vec<_> = own.iter().map(|column| &*column.name).collect();
        return Err(Error::usage(format_args!(
            "--schema has {} columns, but the source has {}: {}; {advice}",
            columns.len(),
            own.len(),
            excerpt(names.join(",").as_bytes())
        )));
    }
    let positions: HashMap<_, _> = own.iter().enumerate().map(|(at, column)| (&column.name, at)).collect();
    let by_name: Option<Vec<_>> = columns.iter().map(|column| positions.get(&column.name).copied()).collect();
    let order = by_name.unwrap_or_else(|| (0..own.len()).collect());
    refuse_shift(columns.iter().zip(order.iter().map(|at| &own[*at])))?;
    Ok(order)
}
