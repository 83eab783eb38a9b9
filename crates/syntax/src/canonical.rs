//! A tree as bytes that layout, comments and docstrings do not change.

use livescope_anno::{Id, NodeId};

use crate::generated::kinds::TAGS;
use crate::layout::{Field, FieldType};
use crate::tree::{ABSENT, Slot};
use crate::{Constant, Kind, Symbol, Tree};

impl Tree {
    /// Writes the syntax, without positions, docstrings and the `u` prefix of strings.
    ///
    /// Nodes come parents first: the class name, then each field in the order of `ast`. A list is
    /// its length and its items. A value is `0` if absent, else `1` and its content, which for a
    /// child is nothing, since the child follows in its turn. Text has its length in front, and
    /// numbers are little-endian. Two trees write the same bytes only if they mean the same.
    pub fn write_canonical(&self, write: &mut impl FnMut(&[u8])) {
        let mut out = Vec::with_capacity(self.nodes.len() * 24);
        let mut docstrings = Vec::new();
        for node in self.nodes() {
            // A docstring is two nodes in a row, and inner ones are met first.
            if let Some(&statement) = docstrings.last().filter(|&&statement| node >= statement) {
                if node > statement {
                    docstrings.pop();
                }
                continue;
            }
            let kind = self.kind(node);
            write_bytes(&mut out, kind.layout().name.as_bytes());
            for (field, slot) in self.fields(node).filter(|(field, _)| field.name != "kind") {
                if !field.is_list() {
                    self.write_value(&mut out, field, slot);
                    continue;
                }
                let mut items = self.list(slot);
                let has_docstring =
                    matches!(kind, Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::ClassDef);
                if has_docstring
                    && field.name == "body"
                    && let Some(statement) = self.docstring(items)
                {
                    docstrings.push(statement);
                    items = &items[1..];
                }
                out.extend((items.len() as u32).to_le_bytes());
                for &item in items {
                    self.write_value(&mut out, field, item);
                }
            }
        }
        write(&out);
    }

    fn docstring(&self, body: &[Slot]) -> Option<NodeId> {
        let first = NodeId::from_index(*body.first()? as usize);
        (self.kind(first) == Kind::Expr
            && matches!(self.constant(self.child(first, crate::field::expr::VALUE))?, Constant::Str(_)))
        .then_some(first)
    }

    fn write_value(&self, out: &mut Vec<u8>, field: &Field, slot: Slot) {
        out.push(u8::from(slot != ABSENT));
        match field.field_type {
            _ if slot == ABSENT => {}
            FieldType::Node(_) => {}
            FieldType::Tag(family) => write_bytes(out, TAGS[family].1[slot as usize].as_bytes()),
            FieldType::Text => write_bytes(out, self.symbols[Symbol::from_index(slot as usize)].as_bytes()),
            FieldType::Int => out.extend(slot.to_le_bytes()),
            FieldType::Constant => write_constant(out, &self.constants[slot as usize]),
        }
    }
}

fn write_constant(out: &mut Vec<u8>, constant: &Constant) {
    let mut tagged = |tag: u8, content: &[u8]| {
        out.push(tag);
        write_bytes(out, content);
    };
    match constant {
        Constant::None => tagged(b'n', &[]),
        Constant::Ellipsis => tagged(b'e', &[]),
        Constant::Bool(value) => tagged(b't', &[u8::from(*value)]),
        Constant::Int(value) => tagged(b'i', &value.to_signed_bytes_le()),
        Constant::Float(bits) => tagged(b'f', &bits.to_le_bytes()),
        Constant::Complex(real, imaginary) => {
            tagged(b'c', [real.to_le_bytes(), imaginary.to_le_bytes()].as_flattened())
        }
        Constant::Str(bytes) => tagged(b's', bytes),
        Constant::Bytes(bytes) => tagged(b'b', bytes),
        Constant::Other => tagged(b'?', &[]),
    }
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}
