description: Ranking images and sentences, with and without the bidirectional RNN. It needs lab-data/.
command: ablate
base: lab/aligner
seeds: 2
data: lab-data/flickr
shared: {images: lab-data/images}
changes:
  no-rnn: {recurrent: false}
notes: The data is 1,000 images of Flickr8k, with the captions that people wrote for them (Hodosh et al. 2013).
