"""Run an Ultralytics ONNX model over a folder of photos on Ray Data: ray_data.py MODEL PHOTOS RESULTS."""

import sys

import numpy as np
import onnxruntime
import ray

import boxdecode as bd


class Detector:
    """Ray makes one in each worker, and sends it the decoder by pickle."""

    def __init__(self, model, decoder):
        self.session, self.decoder = onnxruntime.InferenceSession(model), decoder

    def __call__(self, row):
        params = self.decoder.plan.params
        canvas, transform = bd.letterbox(row["image"], params.model_input_size, params.resize)
        tensor = canvas.transpose(2, 0, 1)[None].astype(np.float32) / 255
        found = self.decoder(self.session.run(None, {"images": tensor}), transform=transform)
        return found.to_coco(row["path"])


if __name__ == "__main__":
    model, photos, results = sys.argv[1:]
    images = ray.data.read_images(photos, mode="RGB", include_paths=True)
    arguments = (model, bd.Decoder.from_onnx(model))
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=64)
    images.flat_map(Detector, fn_constructor_args=arguments, compute=pool).write_json(results)
