//! CPython's error messages for a call with the wrong arguments.

use std::fmt::{self, Display, Formatter};

use crate::BindError;

impl<N: Display> Display for BindError<'_, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnexpectedKeyword(name) => write!(f, "got an unexpected keyword argument '{name}'"),
            Self::MultipleValues(name) => write!(f, "got multiple values for argument '{name}'"),
            Self::PositionalOnlyByKeyword(names) => {
                let names = names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                write!(f, "got some positional-only arguments passed as keyword arguments: '{names}'")
            }
            &Self::TooManyPositional { required, most, given, keyword_only_given } => {
                if required < most {
                    write!(f, "takes from {required} to {most} positional arguments")?;
                } else {
                    write!(f, "takes {}", arguments(most, "positional"))?;
                }
                if keyword_only_given > 0 {
                    let keywords = arguments(keyword_only_given, "keyword-only");
                    write!(f, " but {} (and {keywords}) were given", arguments(given, "positional"))
                } else {
                    write!(f, " but {given} {} given", if given == 1 { "was" } else { "were" })
                }
            }
            Self::MissingPositional(names) => missing(f, names, "required positional"),
            Self::MissingKeywordOnly(names) => missing(f, names, "required keyword-only"),
        }
    }
}

impl<N: Display + fmt::Debug> std::error::Error for BindError<'_, N> {}

fn arguments(count: usize, kind: &str) -> String {
    format!("{count} {kind} argument{}", if count == 1 { "" } else { "s" })
}

fn missing(f: &mut Formatter<'_>, names: &[impl Display], kind: &str) -> fmt::Result {
    write!(f, "missing {}: ", arguments(names.len(), kind))?;
    for (index, name) in names.iter().enumerate() {
        let separator = match (index, names.len()) {
            (0, _) => "",
            (_, 2) => " and ",
            (_, count) if index + 1 == count => ", and ",
            _ => ", ",
        };
        write!(f, "{separator}'{name}'")?;
    }
    Ok(())
}
