"""Run a model over a folder of photos on Ray Data: ray_data.py MODEL PHOTOS RESULTS."""

import sys

import ray

import boxdecode as bd


class Worker:
    """Ray makes one in each process."""

    def __init__(self, model):
        self.detector = bd.Detector(model, color_order="rgb")

    def __call__(self, row):
        return self.detector(row["image"]).to_coco(row["path"])


if __name__ == "__main__":
    model, photos, results = sys.argv[1:]
    images = ray.data.read_images(photos, mode="RGB", include_paths=True)
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=64)
    images.flat_map(Worker, fn_constructor_args=(model,), compute=pool).write_json(results)
