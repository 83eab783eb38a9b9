//! The command line and its help.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};
use livescope::namespace::Evaluate;

const TARGET: &str = "path.py or package.module, optionally followed by :Qualified.name. A module or class \
means all its functions and methods. The target is imported, so its top level runs";

/// What every name in a live Python function refers to, and whether a cached result still holds.
#[derive(Parser)]
#[command(name = "livescope", version, max_term_width = 100)]
#[command(after_help = "\
TARGET is path.py or package.module, optionally followed by :Qualified.name. The target is imported, so its \
top level runs; what it prints goes to standard error.

Examples:
  livescope resolve model.py:Net.forward
  livescope resolve mypackage.kernels --check
  livescope signature textwrap:indent
  livescope deps model.py:step
  livescope fingerprint model.py:step
  livescope cache .cache --prune

Exit status:
  0  done
  1  --check found a fault, or --against or --check-stable a change
  2  bad usage, or a target that does not load")]
pub enum Command {
    /// Show what each name in a function refers to
    Resolve(Resolve),
    /// Print a function's signature
    Signature(Signature),
    /// Show everything that a function depends on
    Deps(Deps),
    /// Print a function's cache key, or what changed since a saved one
    Fingerprint(Fingerprint),
    /// List the results that a Memory has stored, or remove the obsolete ones
    Cache(Cache),
    /// Print a function with its control flow converted
    Convert(Convert),
}

impl Command {
    pub fn target(&self) -> &str {
        match self {
            Self::Resolve(Resolve { target, .. })
            | Self::Signature(Signature { target, .. })
            | Self::Convert(Convert { target, .. })
            | Self::Deps(Deps { target, .. })
            | Self::Fingerprint(Fingerprint { target, .. }) => target,
            Self::Cache(_) => "",
        }
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  livescope resolve model.py:step --annotate
  livescope resolve model.py:Net --arg 'self=Net(4)'
  livescope resolve mypackage.kernels --check")]
pub struct Resolve {
    #[arg(help = TARGET)]
    target: String,
    /// Give a parameter a value. EXPR is evaluated in the target's module
    #[arg(long = "arg", value_name = "NAME=EXPR", value_parser = assignment)]
    pub args: Vec<Assignment>,
    /// Which of your code may run to read an attribute: none, __getattr__ only, or properties too
    #[arg(long, value_name = "MODE", default_value = "getattr", value_parser = evaluate())]
    pub evaluate: Evaluate,
    /// Show the source, with labels under the names
    #[arg(long, conflicts_with = "json")]
    pub annotate: bool,
    /// With --annotate, also label each if, loop, try, with and match with its variables
    #[arg(long, requires = "annotate")]
    pub flow: bool,
    /// Print one line of JSON for each function
    #[arg(long)]
    pub json: bool,
    /// Exit with 1 if a name is undefined or an attribute is missing
    #[arg(long)]
    pub check: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  livescope signature textwrap:indent
  livescope signature model.py:Net --json")]
pub struct Signature {
    #[arg(help = TARGET)]
    target: String,
    /// Print one line of JSON for each function
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  livescope deps model.py:step
  livescope deps model.py:step --problems
  livescope deps model.py --format dot | dot -Tsvg > deps.svg")]
pub struct Deps {
    #[arg(help = TARGET)]
    target: String,
    /// How to print the dependencies
    #[arg(long, value_enum, default_value_t = Format::Tree)]
    pub format: Format,
    /// Show only the first N levels. 1 is what the target itself reads
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// Show only the paths to what is opaque or unwatched
    #[arg(long)]
    pub problems: bool,
    /// Also show the members that dataclasses, enums and the like add to a class
    #[arg(long)]
    pub generated: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Tree,
    Json,
    Dot,
}

#[derive(Args)]
#[command(after_help = "Examples:
  livescope fingerprint model.py:step --manifest step.json
  livescope fingerprint model.py:step --against step.json
  livescope fingerprint model.py:step --check-stable")]
pub struct Fingerprint {
    #[arg(help = TARGET)]
    target: String,
    /// Write the manifest to FILE
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// Print the changes since the manifest in FILE, and exit with 1 if there are any
    #[arg(long, value_name = "FILE")]
    pub against: Option<PathBuf>,
    /// Key the target in two fresh processes, print what differs, and exit with 1 if anything does
    #[arg(long, conflicts_with_all = ["manifest", "against"])]
    pub check_stable: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  livescope cache .cache
  livescope cache .cache --prune")]
pub struct Cache {
    /// The folder that was given to Memory. Nothing in it is imported or unpickled
    pub folder: PathBuf,
    /// First remove entries that a newer one for the same arguments has replaced, and those of livescope 0.2
    #[arg(long)]
    pub prune: bool,
    /// Print one line of JSON for each function
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  livescope convert model.py:step
  livescope convert model.py:step --pieces")]
pub struct Convert {
    #[arg(help = TARGET)]
    target: String,
    /// Also print the functions that run under a traced condition
    #[arg(long)]
    pub pieces: bool,
}

/// One `--arg`.
#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub expression: String,
}

fn assignment(text: &str) -> Result<Assignment, &'static str> {
    match text.split_once('=').map(|(name, expression)| (name.trim(), expression.trim())) {
        Some((name, expression)) if !name.is_empty() && !expression.is_empty() => {
            Ok(Assignment { name: name.into(), expression: expression.into() })
        }
        _ => Err("expected a parameter's name, '=' and a Python expression, such as n=4"),
    }
}

fn evaluate() -> impl TypedValueParser<Value = Evaluate> {
    PossibleValuesParser::new(["none", "getattr", "all"]).try_map(|mode| mode.parse::<Evaluate>())
}
