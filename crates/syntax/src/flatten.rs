//! Packs the parser's tree. The part that follows the schema is generated.

use livescope_anno::{Id, NodeId, Table};
use rustpython_ast as ast;
use rustpython_ast::text_size::TextRange;
use unicode_normalization::UnicodeNormalization;

use crate::limits::MAX_DEPTH;
use crate::tree::{ABSENT, Slot};
use crate::{Constant, Kind, Position, Tree};

/// A tree being built. Its nodes have byte ranges, which are corrected and then turned into positions.
pub(crate) struct Writer {
    pub tree: Tree,
    pub ranges: Table<NodeId, TextRange>,
    depth: usize,
}

pub(crate) trait Flatten {
    fn flatten(&self, writer: &mut Writer) -> Slot;
}

impl Writer {
    pub fn for_text(text: &str) -> Self {
        let nodes = (text.len() / 6 + 8).min(4096);
        Self { tree: Tree::with_capacity(nodes), ranges: Table::with_capacity(nodes), depth: 0 }
    }

    /// Adds a node. Past the depth limit it adds nothing, and the caller sees that in `tree.depth`.
    #[inline]
    pub fn node(&mut self, kind: Kind, range: TextRange, fields: impl FnOnce(&mut Self, usize)) -> Slot {
        let (id, first) = self.open(kind, range);
        if self.depth <= MAX_DEPTH {
            fields(self, first);
        }
        self.depth -= 1;
        id.index() as Slot
    }

    fn open(&mut self, kind: Kind, range: TextRange) -> (NodeId, usize) {
        self.depth += 1;
        self.tree.depth = self.tree.depth.max(self.depth);
        self.ranges.push(range);
        self.tree.add_node(kind, Position::default(), Position::default())
    }

    #[inline]
    pub fn field(&mut self, first: usize, index: usize, value: &impl Flatten) {
        self.tree.slots[first + index] = value.flatten(self);
    }

    fn list<T: Flatten>(&mut self, items: impl ExactSizeIterator<Item = T>) -> Slot {
        let head = self.tree.add_list(items.len());
        for (index, item) in items.enumerate() {
            self.field(head as usize + 1, index, &item);
        }
        head
    }
}

impl<T: Flatten> Flatten for &T {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        T::flatten(self, writer)
    }
}

impl<T: Flatten> Flatten for Box<T> {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        T::flatten(self, writer)
    }
}

impl<T: Flatten> Flatten for Option<T> {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        self.as_ref().map_or(ABSENT, |value| value.flatten(writer))
    }
}

impl<T: Flatten> Flatten for Vec<T> {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        writer.list(self.iter())
    }
}

impl Flatten for ast::Identifier {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        let symbols = &mut writer.tree.symbols;
        // Python reads `µ` and `μ` as one name; the parser does not.
        let symbol = if self.is_ascii() {
            symbols.intern(self)
        } else {
            symbols.intern(&self.nfkc().collect::<String>())
        };
        symbol.index() as Slot
    }
}

impl Flatten for String {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        writer.tree.symbols.intern(self).index() as Slot
    }
}

impl Flatten for bool {
    fn flatten(&self, _: &mut Writer) -> Slot {
        Slot::from(*self)
    }
}

impl Flatten for ast::Int {
    fn flatten(&self, _: &mut Writer) -> Slot {
        self.to_u32()
    }
}

impl Flatten for ast::ConversionFlag {
    fn flatten(&self, _: &mut Writer) -> Slot {
        *self as i32 as Slot
    }
}

impl Flatten for ast::Constant {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        writer.tree.add_constant(match self {
            Self::None => Constant::None,
            Self::Ellipsis => Constant::Ellipsis,
            Self::Bool(value) => Constant::Bool(*value),
            Self::Int(value) => Constant::Int(value.clone()),
            Self::Float(value) => Constant::from(*value),
            Self::Complex { real, imag } => Constant::Complex(real.to_bits(), imag.to_bits()),
            Self::Str(text) => Constant::from(text.as_str()),
            Self::Bytes(bytes) => Constant::Bytes(bytes.as_slice().into()),
            Self::Tuple(_) => Constant::Other,
        })
    }
}

/// The parser keeps each default beside its parameter; `ast` keeps them in lists of their own.
impl Flatten for ast::Arguments {
    fn flatten(&self, writer: &mut Writer) -> Slot {
        writer.node(Kind::Arguments, self.range, |writer, first| {
            let positional = self.posonlyargs.iter().chain(&self.args);
            let defaults: Vec<_> = positional.filter_map(|parameter| parameter.default.as_ref()).collect();
            let slots = [
                writer.list(self.posonlyargs.iter().map(|parameter| &parameter.def)),
                writer.list(self.args.iter().map(|parameter| &parameter.def)),
                self.vararg.flatten(writer),
                writer.list(self.kwonlyargs.iter().map(|parameter| &parameter.def)),
                writer.list(self.kwonlyargs.iter().map(|parameter| &parameter.default)),
                self.kwarg.flatten(writer),
                defaults.flatten(writer),
            ];
            writer.tree.slots[first..][..slots.len()].copy_from_slice(&slots);
        })
    }
}
