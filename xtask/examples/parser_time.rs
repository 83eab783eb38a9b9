//! Prints the seconds that `rustpython-parser` alone takes over the NUL-separated texts on standard input.

use std::hint::black_box;
use std::io::{self, read_to_string, stdin};
use std::time::Instant;

use rustpython_parser::{Mode, parse};

/// The extension module's allocator, so that the two times compare.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> io::Result<()> {
    let texts = read_to_string(stdin())?;
    let texts: Vec<_> = texts.split('\0').collect();
    let start = Instant::now();
    for text in texts {
        drop(black_box(parse(text, Mode::Module, "")));
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
