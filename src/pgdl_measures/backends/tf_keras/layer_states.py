"""The state of a Keras model beside its weights, noted so that it can be put back."""

from typing import Any, List


class LayerStates:
    """Every layer's attributes, such as its activation, its list of layers and its optimizer."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._layers = _layers_of(model)
        self._attributes = [dict(vars(layer)) for layer in self._layers]
        values = [value for own in self._attributes for value in own.values()]
        self._dicts = [(value, dict(value)) for value in values if type(value) is dict]
        self._lists = [(value, list(value)) for value in values if isinstance(value, list)]
        self._are_trainable = [(weight, weight.trainable) for weight in model.weights]

    def have_changed(self) -> bool:
        """Return whether a layer was added, removed or given another setting."""
        if list(map(id, _layers_of(self._model))) != list(map(id, self._layers)):
            return True
        # A model's own attributes change with `compile` and `predict`, which alter no output.
        # Nor does a tensor that a layer keeps from its last call.
        return any(
            vars(layer).get(name) is not value
            for layer, attributes in zip(self._layers, self._attributes)
            if not hasattr(layer, "compile")
            for name, value in attributes.items()
            if not name.startswith("_") and not hasattr(vars(layer).get(name), "shape")
        )

    def restore(self) -> None:
        of_layers: Any = zip(map(vars, self._layers), self._attributes)
        for entries, earlier in (*of_layers, *self._dicts):
            entries.clear()
            entries.update(earlier)
        for items, before in self._lists:
            if list(map(id, items)) != list(map(id, before)):
                items[:] = before
        for weight, is_trainable in self._are_trainable:
            if weight.trainable != is_trainable:
                weight.trainable = is_trainable


def _layers_of(model: Any) -> List[Any]:
    """Return the model, and the layers in it and in any nested model."""
    inner = [layer for own in getattr(model, "layers", ()) for layer in _layers_of(own)]
    return [model, *inner]
