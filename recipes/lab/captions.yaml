description: The caption generator, with and without its image. It needs lab-data/.
command: ablate
base: lab/captioner
seeds: 2
data: lab-data/flickr
shared: {images: lab-data/images}
changes:
  no-image: {sees_image: false}
notes: The data is 1,000 images of Flickr8k, with the captions that people wrote for them (Hodosh et al. 2013).
