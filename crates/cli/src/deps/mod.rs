//! `livescope deps`.

mod dot;
mod selection;
mod tree;

use crate::Verdict;
use crate::arguments::{Deps, Format};
use crate::failure::Failure;
use crate::fingerprint::manifest;
use crate::output::Output;
use crate::target::Target;
use selection::Selection;

pub fn run(target: &Target<'_>, options: &Deps, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    let manifest = manifest(target)?;
    output.line(match options.format {
        Format::Tree => tree::render(&Selection::new(&manifest, options)),
        Format::Dot => dot::render(&Selection::new(&manifest, options)),
        Format::Json if options.depth.is_some() || options.problems => {
            let why = "--format json prints the whole manifest, so it takes neither --depth nor --problems";
            return Err(Failure::Explained(why.into()));
        }
        Format::Json => manifest.to_json(),
    })?;
    Ok(Verdict::Clean)
}
