//! The source, with each name's value under it.

use livescope::source::annotate::{Label, Listing};
use livescope::syntax::text::Definition;

use super::chains::{Chain, Outcome};
use crate::text::{FAULT, NAME, QUIET, UNKNOWN, cut};

const MAX_VALUE_WIDTH: usize = 48;

/// `others` are further labels, such as those of `--flow`.
pub fn render(
    definition: &Definition,
    chains: &[Chain],
    others: Vec<Label>,
    columns: Option<usize>,
) -> String {
    let labels = chains.iter().filter_map(label).chain(others);
    Listing::new(definition).columns(columns).margin_style(QUIET).render(labels)
}

fn label(chain: &Chain) -> Option<Label> {
    let (text, style) = match &chain.outcome {
        Outcome::Known { value, .. } => (cut(value, MAX_VALUE_WIDTH), NAME),
        Outcome::Unknown(why) => (format!("? {why}"), UNKNOWN),
        Outcome::Fault(why) => (format!("! {why}"), FAULT),
        Outcome::AtRunTime => return None,
    };
    Some(Label::new(chain.extent.clone()?, text).styled(style))
}
