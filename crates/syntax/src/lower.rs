//! Builds numbered rustpython-ast nodes. The part that follows the schema is generated.

use livescope_anno::{Id, NodeId};
use rustpython_ast as ast;

use crate::field::{self, FieldIndex};
use crate::tree::{ABSENT, Slot};
use crate::{Constant, Kind, Symbol, Tree};

pub(crate) trait Build {
    fn build(tree: &Tree, slot: Slot) -> Self;
}

/// A node of the packed tree.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    tree: &'a Tree,
    pub id: NodeId,
}

impl<'a> Packed<'a> {
    pub fn new(tree: &'a Tree, slot: Slot) -> Self {
        Self { tree, id: NodeId::from_index(slot as usize) }
    }

    pub fn kind(self) -> Kind {
        self.tree.kind(self.id)
    }

    pub fn field<T: Build>(self, index: FieldIndex) -> T {
        T::build(self.tree, self.tree.slot(self.id, index))
    }
}

/// `{**table for table in tables}` has no value, and becomes a set comprehension.
pub(crate) fn dict_comp(node: Packed<'_>) -> ast::Expr<NodeId> {
    let (range, key, generators) =
        (node.id, node.field(field::dict_comp::KEY), node.field(field::dict_comp::GENERATORS));
    match node.field(field::dict_comp::VALUE) {
        Some(value) => ast::Expr::DictComp(ast::ExprDictComp { range, key, value, generators }),
        None => ast::Expr::SetComp(ast::ExprSetComp { range, elt: key, generators }),
    }
}

/// A default is evaluated just as a bound is, so it joins the bound of a `TypeVar`.
pub(crate) fn type_param(node: Packed<'_>) -> ast::TypeParam<NodeId> {
    let (name, expressions): (_, &[_]) = match node.kind() {
        Kind::ParamSpec => (field::param_spec::NAME, &[field::param_spec::DEFAULT_VALUE]),
        Kind::TypeVarTuple => (field::type_var_tuple::NAME, &[field::type_var_tuple::DEFAULT_VALUE]),
        _ => (field::type_var::NAME, &[field::type_var::BOUND, field::type_var::DEFAULT_VALUE]),
    };
    let (range, name) = (node.id, node.field(name));
    let mut elts: Vec<_> = expressions.iter().filter_map(|&index| node.field(index)).collect();
    let bound = match (node.kind(), elts.len()) {
        (Kind::ParamSpec, 0) => return ast::TypeParam::ParamSpec(ast::TypeParamParamSpec { range, name }),
        (Kind::TypeVarTuple, 0) => {
            return ast::TypeParam::TypeVarTuple(ast::TypeParamTypeVarTuple { range, name });
        }
        (_, 0 | 1) => elts.pop(),
        _ => Some(ast::Expr::Tuple(ast::ExprTuple { range, elts, ctx: ast::ExprContext::Load })),
    };
    ast::TypeParam::TypeVar(ast::TypeParamTypeVar { range, name, bound: bound.map(Box::new) })
}

impl Build for ast::Arguments<NodeId> {
    fn build(tree: &Tree, slot: Slot) -> Self {
        type Defaults = Vec<Option<Box<ast::Expr<NodeId>>>>;
        let node = Packed::new(tree, slot);
        // Defaults belong to the last parameters, so they are handed out from the end.
        let with_defaults = |field, defaults: &mut Defaults| {
            let parameters = node.field::<Vec<ast::Arg<NodeId>>>(field).into_iter().rev();
            let mut paired: Vec<_> = parameters
                .map(|def| ast::ArgWithDefault { range: def.range, def, default: defaults.pop().flatten() })
                .collect();
            paired.reverse();
            paired
        };
        let mut defaults = node.field(field::arguments::DEFAULTS);
        Self {
            range: node.id,
            args: with_defaults(field::arguments::ARGS, &mut defaults),
            posonlyargs: with_defaults(field::arguments::POSONLYARGS, &mut defaults),
            vararg: node.field(field::arguments::VARARG),
            kwonlyargs: with_defaults(
                field::arguments::KWONLYARGS,
                &mut node.field(field::arguments::KW_DEFAULTS),
            ),
            kwarg: node.field(field::arguments::KWARG),
        }
    }
}

impl<T: Build> Build for Box<T> {
    fn build(tree: &Tree, slot: Slot) -> Self {
        Box::new(T::build(tree, slot))
    }
}

impl<T: Build> Build for Option<T> {
    fn build(tree: &Tree, slot: Slot) -> Self {
        (slot != ABSENT).then(|| T::build(tree, slot))
    }
}

impl<T: Build> Build for Vec<T> {
    fn build(tree: &Tree, slot: Slot) -> Self {
        tree.list(slot).iter().map(|&item| T::build(tree, item)).collect()
    }
}

impl Build for String {
    fn build(tree: &Tree, slot: Slot) -> Self {
        tree.symbols[Symbol::from_index(slot as usize)].to_owned()
    }
}

impl Build for ast::Identifier {
    fn build(tree: &Tree, slot: Slot) -> Self {
        String::build(tree, slot).into()
    }
}

impl Build for bool {
    fn build(_: &Tree, slot: Slot) -> Self {
        slot != 0
    }
}

impl Build for ast::Int {
    fn build(_: &Tree, slot: Slot) -> Self {
        Self::new(slot)
    }
}

impl Build for ast::ConversionFlag {
    fn build(_: &Tree, slot: Slot) -> Self {
        [Self::Str, Self::Repr, Self::Ascii]
            .into_iter()
            .find(|&flag| flag as Slot == slot)
            .unwrap_or(Self::None)
    }
}

impl Build for ast::Constant {
    fn build(tree: &Tree, slot: Slot) -> Self {
        match &tree.constants[slot as usize] {
            Constant::None => Self::None,
            Constant::Ellipsis | Constant::Other => Self::Ellipsis,
            Constant::Bool(value) => Self::Bool(*value),
            Constant::Int(value) => Self::Int(value.clone()),
            Constant::Float(bits) => Self::Float(f64::from_bits(*bits)),
            Constant::Complex(real, imag) => {
                Self::Complex { real: f64::from_bits(*real), imag: f64::from_bits(*imag) }
            }
            Constant::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            text @ Constant::Str(bytes) => Self::Str(
                text.as_str().map_or_else(|| String::from_utf8_lossy(bytes).into_owned(), str::to_owned),
            ),
        }
    }
}
