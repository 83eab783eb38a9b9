//! The labels of `--flow`: the variables of each block.

use livescope::flow::{Error, Flow};
use livescope::live_values::cpython::Analysis;
use livescope::source::annotate::Label;

use crate::text::QUIET;

/// Room for a line's number.
const MARGIN: usize = 8;

/// Labels each block's keyword with its non-empty variable lists. They share one label if that fits in `columns`.
pub fn labels(analysis: &Analysis, columns: Option<usize>) -> Result<Vec<Label>, Error> {
    let Some((tree, activity)) = analysis.tree().zip(analysis.activity()) else { return Ok(Vec::new()) };
    let (flow, mut labels) = (Flow::of(tree, &activity)?, Vec::new());
    for (start, block) in tree.nodes().filter_map(|node| Some((tree.start(node), flow.block(node)?))) {
        let lists = [
            ("inputs", flow.names(&block.inputs)),
            ("outputs", flow.names(&block.outputs)),
            ("carried", flow.names(&block.carried)),
            ("maybe unbound", flow.names(&block.maybe_unbound)),
            ("mutated", flow.names(&block.mutated)),
            ("exits", block.exits.iter().map(|exit| exit.as_str()).collect()),
        ];
        let filled = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let mut texts: Vec<_> =
            filled.map(|(title, names)| format!("{title}: {}", names.join(", "))).collect();
        let joined = texts.join("; ");
        if texts.len() > 1 && columns.is_none_or(|room| MARGIN + start.column as usize + joined.len() <= room)
        {
            texts = vec![joined];
        }
        labels.extend(texts.into_iter().map(|text| Label::new(start..start, text).styled(QUIET)));
    }
    Ok(labels)
}
