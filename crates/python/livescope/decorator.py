"""Decorators that declare what they wrap, so that inspection can see through them."""

from livescope._native.decorator import Decorator, make_decorator, rewrap, unwrap

TFDecorator = Decorator

__all__ = ["Decorator", "TFDecorator", "make_decorator", "rewrap", "unwrap"]
