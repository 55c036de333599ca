from .decoding import block_error_rate as block_error_rate
from .decoding import block_success_rate as block_success_rate
from .decoding import sic_sinrs as sic_sinrs
from .decoding import success_chances as success_chances
from .fading import Fading as Fading
