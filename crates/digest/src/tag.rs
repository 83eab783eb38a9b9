//! The first byte of each field in the encoding. `docs/snapshot-format.md` gives their contents.

/// What a field holds. The compiler refuses two tags with one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    /// `None`
    None = b'n',
    /// `...`
    Ellipsis = b'e',
    /// A boolean.
    Bool = b't',
    /// An integer that fits 8 bytes.
    Int = b'i',
    /// Any other integer.
    LargeInt = b'I',
    /// The bits of a float.
    Float = b'f',
    /// The bits of two floats.
    Complex = b'c',
    /// UTF-8.
    Text = b's',
    /// Bytes.
    Bytes = b'b',
    /// A number in 8 bytes.
    Count = b'#',
    /// A digest.
    Digest = b'd',
    /// The node's next edge.
    Edge = b'@',
    /// An empty slot or cell.
    Empty = b'-',
    /// What the caller gave.
    Target = b'^',
    /// A name that a definition reads.
    Dependency = b'D',
    /// An absence, or an import that is keyed by name.
    Note = b'N',
    /// A function as a value.
    Function = b'F',
    /// A function's code, with what it reads.
    Code = b'C',
    /// A code object as a value.
    CodeObject = b'K',
    /// A class that is entered.
    Class = b'T',
    /// A module that is entered.
    Module = b'M',
    /// Something that is keyed by its name and its library's version.
    Library = b'L',
    /// A built-in method with its receiver.
    BuiltinMethod = b'B',
    /// An object that stands for a function.
    Wrapper = b'W',
    /// An object that has a hasher.
    Hashed = b'H',
    /// The members of a set.
    Members = b'S',
    /// One of a function's accesses to something that may be written.
    Access = b'&',
    /// An object or variable that is stored into, and is not keyed whole.
    Holder = b'h',
    /// Any other object.
    Object = b'O',
    /// The format of a buffer.
    Buffer = b'A',
    /// A buffer's bytes, in C order.
    Items = b'r',
    /// What a rule extracts.
    Parts = b'P',
    /// One level of a nested structure that a rule reads, such as a schema.
    Nested = b'V',
    /// What `__reduce_ex__` gives.
    Reduced = b'R',
    /// An object that pickles as a name.
    Singleton = b'G',
    /// An object that cannot be pickled.
    Refused = b'?',
}
