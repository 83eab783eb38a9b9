//! Stages `and`, `or` and chained comparisons.

use livescope_anno::NodeId;
use pyo3::basic::CompareOp;
use pyo3::prelude::*;

use super::Object;
use super::backend::boolean;
use super::branches::{Arm, Choice, Code};
use super::stage::Stage;
use crate::Program;
use crate::liveness::Live;

/// Whether the `and`, `or` or comparison that `operand` is in goes on after a true value.
pub(super) fn goes_on_if_true(program: &Program, operand: NodeId) -> bool {
    program.tree.tag(program.outline.parent(operand), 0) != Some("Or")
}

/// The result of an expression that ends early at a plain `value`. Python asks for its truth only once.
pub(super) fn early_result<'py>(program: &Program, operand: NodeId, value: Object<'py>) -> Object<'py> {
    let truth = !goes_on_if_true(program, operand);
    if program.outline.is_only_tested(program.outline.parent(operand), truth) {
        boolean(value.py(), truth)
    } else {
        value
    }
}

/// The comparison that has `operand` on its right.
pub(super) fn compare<'py>(
    program: &Program,
    operand: NodeId,
    left: &Object<'py>,
    right: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, chain) = (left.py(), program.outline.parent(operand));
    let index = program.tree.children(chain).skip(1).position(|it| it == operand);
    let operator = match index.and_then(|index| program.tree.tag(chain, index)).unwrap_or_default() {
        "Is" => return Ok(boolean(py, left.is(right))),
        "IsNot" => return Ok(boolean(py, !left.is(right))),
        "In" => return Ok(boolean(py, right.contains(left)?)),
        "NotIn" => return Ok(boolean(py, !right.contains(left)?)),
        "Lt" => CompareOp::Lt,
        "LtE" => CompareOp::Le,
        "Gt" => CompareOp::Gt,
        "GtE" => CompareOp::Ge,
        "NotEq" => CompareOp::Ne,
        _ => CompareOp::Eq,
    };
    left.rich_compare(right, operator)
}

impl<'py> Stage<'py> {
    /// Finishes an `and` or `or` whose `operand` has `value`.
    pub fn run_operands(&self, operand: NodeId, value: Object<'py>) -> PyResult<Object<'py>> {
        self.short_circuit(operand, value, |stage, next| stage.run_operands(next, stage.run(next)?))
    }

    /// Finishes a chain in which the comparison of `right`, the value of `operand`, gave `result`.
    pub fn run_comparisons(
        &self,
        operand: NodeId,
        result: Object<'py>,
        right: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        self.short_circuit(operand, result, |stage, next| {
            let value = stage.run(next)?;
            stage.run_comparisons(next, compare(stage.program(), next, right, &value)?, &value)
        })
    }

    fn short_circuit(
        &self,
        operand: NodeId,
        value: Object<'py>,
        go_on: impl Fn(&Self, NodeId) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let program = self.program();
        let (node, is_and) = (program.outline.parent(operand), goes_on_if_true(program, operand));
        let rest: Vec<_> = program.tree.children(node).filter(|&it| it > operand).collect();
        let Some(&next) = rest.first() else { return Ok(value) };
        if !self.is_traced(&value)? {
            return if value.is_truthy()? == is_and {
                go_on(self, next)
            } else {
                Ok(early_result(program, operand, value))
            };
        }
        let code: Code<'_, 'py> = &|stage| stage.tested_value(node, go_on(stage, next)?);
        let is_only_tested =
            program.outline.is_only_tested(node, true) && program.outline.is_only_tested(node, false);
        let mut arms = [
            Arm::Run(code),
            Arm::Value(if is_only_tested { boolean(self.py, !is_and) } else { value.clone() }),
        ];
        if !is_and {
            arms.reverse();
        }
        self.choose(&value, Choice { node, roots: &rest, after: Live::everything(), has_value: true }, arms)
    }
}
