//! The running interpreter's opcodes, grouped by what they mean to us.

use livescope_runtime::Once;
use pyo3::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Cache,
    ExtendedArg,
    LoadGlobal,
    /// In a class body: the class's name, else the global.
    LoadName,
    LoadFast,
    LoadDeref,
    LoadAttr,
    LoadMethod,
    LoadConst,
    LoadSmallInt,
    /// Two variables, four bits each.
    LoadFastLoadFast,
    StoreFastLoadFast,
    StoreFastStoreFast,
    // Each store also stands for the matching `del`.
    StoreGlobal,
    StoreName,
    StoreVariable,
    StoreAttr,
    ImportName,
    MakeFunction,
    Copy,
    Call,
    /// Arithmetic and comparisons, whose argument says which.
    Operator,
    JumpForward,
    JumpBackward,
    /// Entering or leaving a frame. Its position is not that of an expression.
    Frame,
    Other,
}

impl Op {
    fn named(name: &str) -> Self {
        match name {
            "CACHE" => Self::Cache,
            "EXTENDED_ARG" => Self::ExtendedArg,
            "LOAD_GLOBAL" => Self::LoadGlobal,
            "LOAD_NAME" | "LOAD_FROM_DICT_OR_GLOBALS" => Self::LoadName,
            "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" => Self::LoadFast,
            "LOAD_DEREF" | "LOAD_CLASSDEREF" | "LOAD_FROM_DICT_OR_DEREF" => Self::LoadDeref,
            "LOAD_ATTR" => Self::LoadAttr,
            "LOAD_METHOD" => Self::LoadMethod,
            "LOAD_CONST" | "RETURN_CONST" => Self::LoadConst,
            "LOAD_SMALL_INT" => Self::LoadSmallInt,
            "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW" => Self::LoadFastLoadFast,
            "STORE_FAST_LOAD_FAST" => Self::StoreFastLoadFast,
            "STORE_FAST_STORE_FAST" => Self::StoreFastStoreFast,
            "STORE_GLOBAL" | "DELETE_GLOBAL" => Self::StoreGlobal,
            "STORE_NAME" | "DELETE_NAME" => Self::StoreName,
            "STORE_FAST" | "DELETE_FAST" | "STORE_DEREF" | "DELETE_DEREF" => Self::StoreVariable,
            "STORE_ATTR" | "DELETE_ATTR" => Self::StoreAttr,
            "IMPORT_NAME" => Self::ImportName,
            "MAKE_FUNCTION" | "SET_FUNCTION_ATTRIBUTE" => Self::MakeFunction,
            "COPY" => Self::Copy,
            "CALL" | "CALL_KW" | "CALL_FUNCTION_EX" => Self::Call,
            "BINARY_OP" | "COMPARE_OP" => Self::Operator,
            "RESUME" | "RETURN_VALUE" | "RETURN_GENERATOR" => Self::Frame,
            _ => Self::Other,
        }
    }

    /// The meaning of each opcode.
    pub(super) fn table(py: Python<'_>) -> PyResult<&'static [Self; 256]> {
        static TABLE: Once<[Op; 256]> = Once::new();
        if let Some(table) = TABLE.get(py) {
            return Ok(table);
        }
        // Imported outside the once-cell, which an import hook could enter again.
        let module = py.import("opcode")?;
        let jumps = module.getattr("hasjrel")?;
        let mut table = [Self::Other; 256];
        for item in module.getattr("opmap")?.call_method0("items")?.try_iter()? {
            let (name, number): (String, usize) = item?.extract()?;
            let Some(op) = table.get_mut(number) else { continue };
            *op = match jumps.contains(number)? {
                true if name.contains("BACKWARD") || name == "END_ASYNC_FOR" => Self::JumpBackward,
                true => Self::JumpForward,
                false => Self::named(&name),
            };
        }
        Ok(TABLE.get_or_init(py, || table))
    }
}
