"""The architectures of a zoo, as the layer lists of config.json."""

from typing import Any

Layers = list[dict[str, Any]]


def layers_of(family: str, settings: dict[str, Any], classes: int) -> Layers:
    width = settings["width"]
    depth = settings["depth"]
    rate = settings["dropout"]
    dropout = [_layer("Dropout", rate=rate)] if rate else []

    def hidden(name: str, **arguments: Any) -> Layers:
        arguments["kernel_initializer"] = "he_normal"
        if not settings["batch_norm"]:
            return [_layer(name, **arguments, activation="relu")]
        return [
            _layer(name, **arguments),
            _layer("BatchNormalization", momentum=0.9),
            _layer("Activation", activation="relu"),
        ]

    layers: Layers = []
    pooled_head = [
        _layer("Conv2D", filters=classes, kernel_size=1),
        _layer("GlobalAveragePooling2D"),
    ]
    if family == "task2_nin":
        for _ in range(depth // 3):
            layers += hidden("Conv2D", filters=width, kernel_size=3, strides=2, padding="same")
            layers += hidden("Conv2D", filters=width, kernel_size=1) * 2 + dropout
        return layers + pooled_head
    widths = [width] + [2 * width] * (depth - 1)
    if family == "nin":
        for block, filters in enumerate(widths):
            layers += dropout if block else []
            layers += hidden("Conv2D", filters=filters, kernel_size=3, strides=2, padding="same")
            layers += hidden("Conv2D", filters=filters, kernel_size=1)
        return layers + pooled_head
    if family == "vgg":
        for filters in widths:
            layers += hidden("Conv2D", filters=filters, kernel_size=3, padding="same")
            layers.append(_layer("MaxPooling2D", pool_size=2))
        layers += [_layer("Flatten"), *hidden("Dense", units=4 * width), *dropout]
    else:
        layers += (hidden("Dense", units=width) + dropout) * depth
    return [*layers, _layer("Dense", units=classes)]


def _layer(name: str, **arguments: Any) -> dict[str, Any]:
    return {"layer_name": name, **arguments}
