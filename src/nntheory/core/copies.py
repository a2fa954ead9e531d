"""A copy of a model that has nothing more to do with the original.

`copy.deepcopy` shares functions, so a lambda or a hook that mentions the model would lead from the
copy back to the original. It also refuses a tensor that has a history, and drops gradient hooks.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from nntheory.core._references import HANDLES, Graph, used_globals

Model = TypeVar("Model", bound=nn.Module)
_FUNCTIONS = (FunctionType, BuiltinMethodType, MethodType)


def require_model(model: Any, name: str = "model") -> None:
    """Raise `ValueError` unless `model` is a module whose tensors all have values."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"{name} must be a torch.nn.Module, not a {type(model).__name__}")
    for key, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has lazy layers; call it once, so that {key!r} gets its size")
        if tensor.is_meta:
            raise ValueError(f"{key!r} is on the meta device and has no values; load {name} first")


def copy_model(model: Model, replacing: Mapping[Tensor, Tensor] | None = None) -> Model:
    """Return a copy of `model` whose lambdas, methods and hooks refer to the copy.

    What they hold apart from the model, such as a list that a hook logs to, is shared. `replacing`
    maps parameters and buffers to their values in the copy. A parameter keeps its gradient hooks,
    unless its shape changes.

    >>> model = nn.Linear(1, 1)
    >>> model.gain = lambda: model.weight
    >>> twin = copy_model(model)
    >>> twin.gain() is twin.weight
    True
    """
    return Copier(model, replacing=replacing).model


def gradient_hooks(tensor: Tensor) -> list[tuple[str, Callable[..., Any]]]:
    """Return the hooks on a tensor's gradient, each with the method that registers it."""
    stores = {
        "register_hook": tensor._backward_hooks,
        "register_post_accumulate_grad_hook": tensor._post_accumulate_grad_hooks,
    }
    return [(method, hook) for method, store in stores.items() for hook in (store or {}).values()]


def leaves_behind(value: Tensor, stop: Iterable[Tensor] = ()) -> list[Tensor]:
    """Return the leaves that `value`'s gradient reaches without passing a tensor of `stop`.

    >>> a, b = torch.ones(2, requires_grad=True), torch.ones(1, requires_grad=True)
    >>> doubled = 2 * a
    >>> leaves_behind(doubled + b, stop=[doubled])
    [tensor([1.], requires_grad=True)]
    """
    pending: list[Any] = [value.grad_fn]
    leaves, seen = [], {None, *(tensor.grad_fn for tensor in stop)}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            leaves += [node.variable] if type(node).__name__ == "AccumulateGrad" else []
            pending += [earlier for earlier, _ in node.next_functions]
    return leaves


def tensors_held(value: Any) -> list[Tensor]:
    """Return the tensors in `value`, however deep in containers and objects they lie."""
    objects = Graph([value], into_functions=True).objects.values()
    return [found for found in objects if issubclass(type(found), Tensor)]


class Copier:
    """Copies `model`, and as much of `companions` as refers to it.

    `tensors` pairs each tensor that was copied with its copy.
    """

    @torch.inference_mode(False)  # tensors made in that mode could never be trained
    @torch.no_grad()  # else a TorchScript module's copy would pass its gradients back
    def __init__(
        self,
        model: Any,
        companions: tuple[Any, ...] = (),
        replacing: Mapping[Tensor, Tensor] | None = None,
    ) -> None:
        require_model(model)
        hooks = {p: found for p in model.parameters() if (found := gradient_hooks(p))}
        # A loss that is a module, or a teacher that it calls, is copied too, and so can be cast.
        reached = Graph(companions, into_functions=True).objects.values()
        modules = [other for other in reached if issubclass(type(other), nn.Module)]
        roots = [model, *modules, *model.parameters(), *model.buffers()]
        owned = Graph(roots, into_functions=False).objects
        graph = Graph([*roots, *companions, list(hooks.values())], into_functions=True)
        passive = (*_FUNCTIONS, *HANDLES, tuple, frozenset)
        tied = graph.leading_to(k for k, v in owned.items() if not issubclass(type(v), passive))

        self._memo: dict[int, Any] = {
            key: value
            for key, value in graph.objects.items()
            if key not in tied and type(value) is not MethodType
        }
        tensors = [v for k, v in graph.objects.items() if k in tied and issubclass(type(v), Tensor)]
        self._prepare(tensors, replacing or {})
        # Functions and the model refer to each other, so they are made empty and filled last.
        functions = [v for k, v in graph.objects.items() if k in tied and type(v) in _FUNCTIONS]
        cells = [v for k, v in graph.objects.items() if k in tied and type(v) is CellType]
        self._memo |= {id(cell): CellType() for cell in cells}
        shells = [(old, self._shell(old, tied)) for old in functions]
        try:
            self.model, self.companions = self._copy(model), self._copy(companions)
            for cell in cells:
                self._memo[id(cell)].cell_contents = self._copy(cell.cell_contents)
            for old, new in shells:
                self._fill(old, new, tied)
        except Exception as error:
            raise ValueError(
                f"cannot copy the model: {self._culprit(model)} does not allow it ({error}); "
                "remove that while the model is examined"
            ) from error
        for old, new in zip(_scripted(model), _scripted(self.model), strict=True):
            new.requires_grad_(old.requires_grad)
        self.tensors = [(old, self._memo[id(old)]) for old in tensors if id(old) in self._memo]
        for old, found in hooks.items():
            new = self._copy(old)
            for method, hook in found if new.shape == old.shape and new.requires_grad else ():
                getattr(new, method)(self._copy(hook))

    def _copy(self, value: Any) -> Any:
        return copy.deepcopy(value, self._memo)

    def _prepare(self, tensors: list[Tensor], replacing: Mapping[Tensor, Tensor]) -> None:
        """Copy the tensors that `deepcopy` would refuse or get wrong."""
        plain = [t for t in tensors if type(t) is nn.Parameter and t.layout is torch.strided]
        users = Counter(parameter.data_ptr() for parameter in plain)
        aliased = {parameter for parameter in plain if users[parameter.data_ptr()] > 1}
        for old in tensors:
            if old in aliased and old not in replacing:  # they stay tied through their memory
                self._memo[id(old)] = nn.Parameter(self._copy(old.data), old.requires_grad)
            elif not old.is_leaf or old.layout is not torch.strided:
                self._memo[id(old)] = _like(old, old)  # such as a pruned weight or an activation
        self._memo |= {id(old): _like(old, new) for old, new in replacing.items()}

    def _shell(self, old: Any, tied: set[int]) -> Any:
        new: Any
        if type(old) is FunctionType:
            names = old.__globals__
            if any(id(value) in tied for value in used_globals(old).values()):
                names = _Globals(names)
            closure = tuple(self._memo[id(cell)] for cell in old.__closure__ or ())
            new = FunctionType(old.__code__, names, old.__name__, None, closure)
        elif type(old) is BuiltinMethodType or id(old.__func__) in tied:
            new = partial(print)  # a method cannot be filled in later, and a partial can
        else:
            return None  # deepcopy binds an ordinary method to the copy
        self._memo[id(old)] = new
        return new

    def _fill(self, old: Any, new: Any, tied: set[int]) -> None:
        if type(old) is FunctionType:
            for key in "__defaults__", "__kwdefaults__", "__qualname__", "__module__":
                setattr(new, key, self._copy(getattr(old, key)))
            vars(new).update(self._copy(vars(old)))
            for name, value in used_globals(old).items():
                if id(value) in tied:
                    new.__globals__[name] = self._copy(value)
        elif type(old) is BuiltinMethodType:
            new.__setstate__((getattr(self._copy(old.__self__), old.__name__), (), {}, None))
        elif new is not None:
            new.__setstate__((self._copy(old.__func__), (self._copy(old.__self__),), {}, None))

    def _culprit(self, model: nn.Module) -> str:
        modules = {id(module): module for module in model.modules()}
        for prefix, module in model.named_modules():
            for key, value in vars(module).items():
                try:
                    # Without the containers that the failed attempt left half filled.
                    made = {k: v for k, v in self._memo.items() if _is_settled(k, v)}
                    copy.deepcopy(value, made | modules)
                except Exception:
                    return f"its attribute {f'{prefix}.{key}'.lstrip('.')!r}"
        return "an object that it or one of its hooks refers to"


def _scripted(model: nn.Module) -> list[Tensor]:
    """Return the parameters that TorchScript copies by itself, and leaves frozen."""
    scripts = (module for module in model.modules() if isinstance(module, torch.jit.ScriptModule))
    return [parameter for script in scripts for parameter in script.parameters(recurse=False)]


def _is_settled(key: int, value: Any) -> bool:
    return id(value) == key or isinstance(value, Tensor)


def _like(old: Tensor, values: Tensor) -> Tensor:
    """Return a copy of `values` with no history, as a parameter if `old` is one."""
    new = values.detach().clone()
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(new.ndim)
    if layout and new.layout is torch.strided:
        last = old.is_contiguous(memory_format=layout) and not old.is_contiguous()
        new = new.contiguous(memory_format=layout if last else torch.contiguous_format)
    return nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new


class _Globals(dict[str, Any]):
    """A function's global variables, of which a few are replaced and the rest stay live."""

    def __init__(self, live: dict[str, Any]) -> None:
        super().__init__({key: live[key] for key in ("__name__", "__builtins__") if key in live})
        self.live = live

    def __missing__(self, name: str) -> Any:
        return self.live[name]
