//! The VIEW options as arguments of a command.

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::view::Options;
use crate::view::option_table::{Scope, VIEW_OPTIONS, ViewOption};

/// With `ONLY_SOURCE`, just those for reading the source.
pub(super) struct ViewArgs<const ONLY_SOURCE: bool = false>(pub(super) Options);

const SOURCE_HEADING: &str = "Reading the source";

fn heading(scope: Scope) -> &'static str {
    match scope {
        Scope::Cut | Scope::Plan => "The plan",
        Scope::Rows | Scope::Output => "The rows",
        Scope::Source | Scope::Text | Scope::Delimited => SOURCE_HEADING,
    }
}

fn argument(option: &ViewOption) -> Arg {
    let named = Arg::new(option.name)
        .long(option.name)
        .aliases(option.alias)
        .help(option.help)
        .help_heading(heading(option.scope));
    let Some(value_name) = option.value_name else { return named.action(ArgAction::SetTrue) };
    let valued = named.value_name(value_name).allow_hyphen_values(option.allows_hyphen);
    let choices = (option.choices)();
    if choices.is_empty() {
        return valued;
    }
    let choice = |(name, help): (&'static str, &'static str)| {
        if help.is_empty() { PossibleValue::new(name) } else { PossibleValue::new(name).help(help) }
    };
    valued.value_parser(PossibleValuesParser::new(choices.into_iter().map(choice))).ignore_case(true)
}

impl<const ONLY_SOURCE: bool> ViewArgs<ONLY_SOURCE> {
    fn offered() -> impl Iterator<Item = &'static ViewOption> {
        VIEW_OPTIONS.iter().filter(|option| !ONLY_SOURCE || heading(option.scope) == SOURCE_HEADING)
    }
}

impl<const ONLY_SOURCE: bool> clap::Args for ViewArgs<ONLY_SOURCE> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::offered().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const ONLY_SOURCE: bool> clap::FromArgMatches for ViewArgs<ONLY_SOURCE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut this = Self(Options::default());
        this.update_from_arg_matches(matches).map(|()| this)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in Self::offered() {
            let value = match option.value_name {
                Some(_) => matches.get_one::<String>(option.name).map(String::as_str),
                None => matches.get_flag(option.name).then_some(""),
            };
            if let Some(value) = value {
                let wrong = |error| clap::Error::raw(clap::error::ErrorKind::ValueValidation, error);
                option.apply(&mut self.0, value).map_err(wrong)?;
            }
        }
        Ok(())
    }
}
