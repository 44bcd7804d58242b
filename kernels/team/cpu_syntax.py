"""Rewrite a kernel so that Numba gives it the meaning that it has on CUDA.

Left alone, Numba widens int32 to int64 and float32 to float64, and checks each index for being negative.
That changes results and defeats the vectoriser. So operators, subscripts and loops become calls to the
intrinsics of cpu_intrinsics.py, which follow CuPy's rules.
"""

import ast
import inspect
import textwrap
from typing import Any

import numpy as np

_SHARED_LOOPS = {"each", "down", "across"}
_ALLOCATIONS = {"shared", "private"}


def rewrite(function: Any, names: dict[str, Any]) -> ast.FunctionDef:
    """The rewritten definition of ``function``. Its typed constants are added to ``names``."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    ast.increment_lineno(definition, function.__code__.co_firstlineno - 1)
    definition.decorator_list, definition.returns = [], None
    for argument in definition.args.args:
        argument.annotation = None
    return ast.fix_missing_locations(_Lower(names).visit(_Fold(names).visit(definition)))  # type: ignore[no-any-return]


def _call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def _callee(node: ast.AST) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


class _Fold(ast.NodeTransformer):
    """Work out constant expressions in Python, at full precision, and drop the branches that they rule out."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if isinstance(node, ast.If) and isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        if isinstance(node, ast.Name) and isinstance(self.names.get(node.id), int | float | np.generic):
            return ast.Constant(self.names[node.id])
        operands: list[Any] = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        is_cast = self.names.get(_callee(node)) in np.sctypeDict.values()
        foldable = is_cast or isinstance(node, ast.BinOp | ast.UnaryOp)
        if foldable and all(isinstance(operand, ast.Constant) for operand in operands[is_cast:]):
            return ast.Constant(eval(ast.unparse(node), {"np": np, **self.names}))
        return node


class _Lower(ast.NodeTransformer):
    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names
        self.independent = False  # whether we are in a loop whose iterations cannot affect each other

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        value: Any = node.value
        if type(value) in (int, float):
            value = (np.int32 if isinstance(value, int) else np.float32)(value)
        if not isinstance(value, np.generic):
            return node
        name = f"_constant{len(self.names)}"
        self.names[name] = value
        return ast.Name(name, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node if _callee(node) in _ALLOCATIONS else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return _call(f"_{type(node.op).__name__}", self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.USub):
            return self.visit_BinOp(ast.BinOp(ast.Constant(-1), ast.Mult(), node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        (op,), (right,) = node.ops, node.comparators
        return _call(f"_{type(op).__name__}", self.visit(node.left), self.visit(right))

    def _access(self, name: str, place: ast.Subscript, *value: ast.expr) -> ast.expr:
        address = _call("_Add", self.visit(place.value), self.visit(place.slice))
        return _call(name, address, *value, ast.Constant(self.independent))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._access("_load", node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        (target,) = node.targets
        if isinstance(target, ast.Subscript):
            return ast.Expr(self._access("_store", target, self.visit(node.value)))
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if isinstance(node.target, ast.Name) and isinstance(node.op, ast.Add):
            name = node.target.id
            return _assign(name, _call("_accumulate", ast.Name(name, ast.Load()), self.visit(node.value)))
        current = _Fold(self.names).visit(ast.parse(ast.unparse(node.target), mode="eval").body)
        return self.visit_Assign(ast.Assign([node.target], ast.BinOp(current, node.op, node.value)))

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        assert isinstance(node.iter, ast.Call) and isinstance(node.target, ast.Name)
        bounds = [ast.Constant(0), *node.iter.args] if len(node.iter.args) == 1 else node.iter.args
        start, stop, step = (self.visit(bound) for bound in [*bounds, ast.Constant(1)][:3])
        nested = any(isinstance(n, ast.For | ast.While) for s in node.body for n in ast.walk(s))
        independent = self.independent = _callee(node.iter) in _SHARED_LOOPS and not nested
        body = self.generic_visit(ast.Module(node.body, [])).body  # type: ignore[attr-defined]
        self.independent = False

        index, limit = f"_index{node.lineno}", f"_limit{node.lineno}"
        advance = ast.parse(f"if _GtE({index}, {limit}): break\n{node.target.id} = {index}").body
        advance.append(_assign(index, _call("_Add", ast.Name(index, ast.Load()), step)))
        latch = [ast.Expr(_call("_end_independent_loop"))] if independent else []
        loop = ast.While(ast.Constant(True), [*advance, *body, *latch], [])
        return [_assign(index, start), _assign(limit, stop), loop]
